"""`python -m otel_evals_collector`, which `otel-evals serve` and the library both run."""

import os
import sys

from otel_evals.errors import OtelEvalsError
from otel_evals_collector.server import logs, options, tuning


def main() -> None:
    chosen = options.parse()
    os.umask(0o077)
    os.environ.setdefault("GRPC_VERBOSITY", "NONE")
    os.environ.setdefault("GRPC_ENABLE_FORK_SUPPORT", "0")
    logs.configure()
    tuning.apply()

    from otel_evals_collector.server.run import serve

    if sys.platform == "win32":
        from asyncio import run
    else:
        from uvloop import run
    try:
        run(serve(chosen))
    except OtelEvalsError as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
