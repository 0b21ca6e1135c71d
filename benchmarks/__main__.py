"""`python -m benchmarks [--quick] [NAME ...]`: ours and the peers', side by side in one run."""

import argparse
import importlib
import sys

from benchmarks import report

NAMES = ("ingest", "scoring", "decorator", "streams", "experiments", "pages", "scale")

parser = argparse.ArgumentParser(prog="python -m benchmarks")
parser.add_argument("names", nargs="*", metavar="NAME", help=f"any of: {', '.join(NAMES)}")
parser.add_argument("--quick", action="store_true", help="small inputs, as a smoke test")
given = parser.parse_args()
if unknown := set(given.names) - set(NAMES):
    parser.error(f"there is no benchmark {unknown.pop()}")

missed = 0
for name in given.names or NAMES:
    print(f"\n{name}\n", flush=True)
    figures = importlib.import_module(f"benchmarks.{name}").run(given.quick)
    report.show(figures)
    missed += sum(figure.met is False for figure in figures)
print(f"\nGoals missed: {missed}", file=sys.stderr)
