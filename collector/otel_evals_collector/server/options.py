"""What the collector is started with. `otel-evals serve` passes these on."""

import argparse
from dataclasses import dataclass
from pathlib import Path

from otel_evals.folder import DEFAULT_CONFIG, DataFolder


@dataclass(frozen=True)
class Options:
    folder: DataFolder
    config: Path | None
    host: str
    grpc_port: int
    http_port: int
    tls_cert: Path | None
    tls_key: Path | None
    allowed_hosts: list[str]
    local: bool  # started by the library: it ends when its last client has


def parse() -> Options:
    parser = argparse.ArgumentParser(prog="otel-evals serve")
    parser.add_argument("--data-dir")
    parser.add_argument("--config", type=Path)
    parser.add_argument("--host", default="127.0.0.1")
    parser.add_argument("--grpc-port", type=int, default=4317)
    parser.add_argument("--http-port", type=int, default=4318)
    parser.add_argument("--tls-cert", type=Path)
    parser.add_argument("--tls-key", type=Path)
    parser.add_argument("--allow-host", action="append", default=[])
    parser.add_argument("--local", action="store_true")
    given = parser.parse_args()
    default_config = Path(DEFAULT_CONFIG)
    if given.config is None and not given.local and default_config.is_file():
        given.config = default_config
    return Options(
        folder=DataFolder(given.data_dir),
        config=given.config,
        host=given.host,
        grpc_port=0 if given.local else given.grpc_port,
        http_port=0 if given.local else given.http_port,
        tls_cert=given.tls_cert,
        tls_key=given.tls_key,
        allowed_hosts=given.allow_host,
        local=given.local,
    )
