import signal

import pytest

from tests.harness import eventually, run_script

PRELUDE = """
import multiprocessing, os, signal, sys, warnings
import otel_evals as oe

warnings.filterwarnings("ignore", "This process .* is multi-threaded")

@oe.observe
def work(n):
    return n
"""


def test_spans_and_open_streams_arrive_at_exit_without_a_flush(project):
    done = project.script("""
        import atexit
        import otel_evals as oe

        atexit.register(oe.observe(name="last")(lambda: None))
        oe.init()

        @oe.observe
        def letters():
            yield from "abc"

        kept = letters()
        next(kept)
    """)
    assert done.stderr == ""
    assert project.rows("name, output") == [("letters", "a"), ("last", None)]


def test_sigterm_still_ends_the_process_and_loses_nothing(project):
    script = f"""{PRELUDE}
os.environ["OTEL_BSP_SCHEDULE_DELAY"] = "600000"
oe.init()
oe.flush()
work(1)
ours = signal.signal(signal.SIGTERM, lambda *args: (ours(*args), work(2)))
signal.raise_signal(signal.SIGTERM)
signal.signal(signal.SIGTERM, ours)  # as uvicorn does, after its graceful shutdown
signal.raise_signal(signal.SIGTERM)
work(3)
"""
    done = project.script(script, check=False)
    assert (done.returncode, done.stderr) == (-signal.SIGTERM, "")
    assert project.rows("output") == [("1",), ("2",)]


def test_apps_own_sigterm_handler_stays(project):
    before = signal.signal(signal.SIGTERM, print)
    project.init()
    assert signal.signal(signal.SIGTERM, before) is print


def test_forked_childs_span_arrives_however_it_ends(project):
    done = project.script(f"""{PRELUDE}
oe.init()
work(0)
for n in range(1, 5):
    if not os.fork():
        work(n)
        if n > 2:
            signal.raise_signal(signal.SIGTERM if n == 3 else signal.SIGKILL)
        os._exit(0) if n == 1 else sys.exit()
    print(os.waitstatus_to_exitcode(os.wait()[1]), flush=True)
""")
    assert (done.stdout.split(), done.stderr) == (["0", "0", "-15", "-9"], "")
    assert project.rows("output") == [(n,) for n in "01234"]
    assert project.one("count(distinct span_id)") == 5


def test_forked_child_of_a_parent_that_does_not_trace_sends_its_span(project):
    project.script(f"""{PRELUDE}
if not os.fork():
    oe.init()
    work(1)
    os._exit(0)
os.wait()
""")
    assert project.one("output") == "1"


@pytest.mark.parametrize("where", ["main", "module", "worker"])
def test_multiprocessing_workers_spans_arrive_under_every_start_method(project, where):
    methods = ["fork", "forkserver", "spawn"]
    done = project.script(f"""{PRELUDE}
def alone(label):
    if {where == "worker"}:
        oe.init()
    work(label)

if {where == "module"}:
    oe.init()

if __name__ == "__main__":
    if {where == "main"}:
        oe.init()
    for method in {methods}:
        processes = multiprocessing.get_context(method)
        process = processes.Process(target=alone, args=(method + " alone",))
        process.start()
        with processes.Pool(1, oe.init if {where == "worker"} else None) as pool:
            pool.map(work, [method + " first", method + " last"])
        process.join()
""")
    assert done.stderr == ""
    expected = [(f"{method} {job}",) for method in methods for job in ("alone", "first", "last")]
    assert project.rows("output", order="1") == expected


def test_parents_flush_covers_its_running_workers(project):
    done = project.script(f"""{PRELUDE}
from concurrent.futures import ProcessPoolExecutor
os.environ["OTEL_BSP_SCHEDULE_DELAY"] = "600000"
oe.init()
with ProcessPoolExecutor(2, multiprocessing.get_context("fork")) as pool:
    list(pool.map(work, range(50)))
    print(oe.sql("select count(*) from spans where project = ?", [{project.project!r}]).rows)
""")
    assert done.stdout == "[(50,)]\n"


def test_spawned_child_keeps_the_mask_or_else_records_no_content(project):
    project.script(f"""{PRELUDE}
if __name__ == "__main__":
    for mask in (str.upper, lambda text: "masked"):
        oe.init(mask=mask)
        process = multiprocessing.get_context("spawn").Process(target=work, args=("secret",))
        process.start()
        process.join()
""")
    assert project.rows("output") == [("SECRET",), (None,)]


def test_with_no_url_children_and_parent_share_the_local_collector(tmp_path):
    script = f"""{PRELUDE}
oe.init()
with multiprocessing.get_context("fork").Pool(2) as pool:
    pool.map(work, range(5))
print(oe.flush(), oe.sql("select count(*) from spans").rows)
"""
    done = run_script(script, tmp_path)
    assert (done.stdout, done.stderr) == ("True [(5,)]\n", "")
    eventually(lambda: not (tmp_path / ".otel-evals" / "owner.json").exists())


def test_app_that_only_traces_loads_nothing_heavy(project):
    done = project.script(f"""{PRELUDE}
print("google.protobuf" in sys.modules)
oe.init()
work(1)
oe.flush()
print({{"duckdb", "pyarrow", "numpy", "pandas", "pydantic", "rich", "grpc"}} & set(sys.modules))
""")
    assert done.stdout == "False\nset()\n"
