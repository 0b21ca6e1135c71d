"""`otel-evals serve`: this process becomes the collector."""

import os
from pathlib import Path
from typing import Annotated

import typer

app = typer.Typer()


@app.command()
def serve(
    data_dir: Annotated[Path | None, typer.Option(help="[default: .otel-evals]")] = None,
    config: Annotated[Path | None, typer.Option(help="[default: otel-evals.yaml, if any]")] = None,
    host: Annotated[str, typer.Option(help="Beyond loopback it needs a token.")] = "127.0.0.1",
    grpc_port: Annotated[int, typer.Option(help="0 takes any free port.")] = 4317,
    http_port: Annotated[int, typer.Option(help="0 takes any free port.")] = 4318,
    tls_cert: Annotated[Path | None, typer.Option(help="A PEM chain, for both ports.")] = None,
    tls_key: Annotated[Path | None, typer.Option(help="Its PEM key.")] = None,
    allow_host: Annotated[
        list[str] | None, typer.Option(help="A host name that a proxy in front passes on.")
    ] = None,
) -> None:
    """Run the collector: OTLP over gRPC and HTTP, scoring, guards, SQL and the pages."""
    from otel_evals.local import COLLECTOR_COMMAND

    given = {
        "data-dir": data_dir,
        "config": config,
        "host": host,
        "grpc-port": grpc_port,
        "http-port": http_port,
        "tls-cert": tls_cert,
        "tls-key": tls_key,
    }
    flags = [f"--{name}={value}" for name, value in given.items() if value is not None]
    flags += [f"--allow-host={name}" for name in allow_host or ()]
    os.execv(COLLECTOR_COMMAND[0], [*COLLECTOR_COMMAND, *flags])
