"""`python -m otel_evals_collector`, which `otel-evals serve` and the library both run."""

import gc
import os
import sys

from otel_evals.errors import OtelEvalsError
from otel_evals_collector.server import lean_arrow, logs, options


def main() -> None:
    chosen = options.parse()
    os.umask(0o077)
    os.environ.setdefault("GRPC_VERBOSITY", "NONE")
    os.environ.setdefault("GRPC_ENABLE_FORK_SUPPORT", "0")
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")
    # Decoding holds the interpreter; a guard's verdict should not wait 5 ms for each turn.
    sys.setswitchinterval(0.0005)
    gc.set_threshold(50_000)
    logs.configure()
    lean_arrow.load()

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
