"""The config sections for retention, the archive, forwarding and alerts."""

import os
import re
from datetime import timedelta
from typing import Annotated, Literal
from urllib.parse import urlsplit

from pydantic import AfterValidator, Field

from otel_evals_collector.section import Duration, Section


def _filled(text: str) -> str:
    """Secrets stay out of the file: `${NAME}` stands for an environment variable."""
    try:
        return re.sub(r"\$\{(\w+)\}", lambda match: os.environ[match[1]], text)
    except KeyError as error:
        raise ValueError(f"the environment variable {error.args[0]} is not set") from None


def _url(text: str) -> str:
    parts = urlsplit(text)
    if parts.scheme not in ("http", "https") or not parts.hostname:
        raise ValueError("this must be a URL that starts with http:// or https://")
    return text


Secret = Annotated[str, AfterValidator(_filled)]
Url = Annotated[Secret, AfterValidator(_url)]
Interval = Annotated[Duration, Field(ge=timedelta(milliseconds=100))]


class Retention(Section):
    max_age: Duration | None = Field(
        default=None, description="Delete traces that ended longer ago."
    )
    max_size_mb: int | None = Field(
        default=None, ge=32, description="Delete the oldest traces to keep the files this small."
    )
    every: Interval = Field(
        default=timedelta(minutes=1), description="How often old traces are looked for."
    )


class Archive(Section):
    path: Secret = Field(description="A folder, or `s3://BUCKET/PREFIX`.")
    every: Interval = Field(
        default=timedelta(minutes=5), description="How often files are written."
    )


class Forward(Section):
    name: str = Field(min_length=1, description="Progress is kept under this name.")
    url: Url = Field(description="The backend's base URL; `/v1/traces` and `/v1/logs` are added.")
    protocol: Literal["http", "grpc"] = Field(default="http", description="Both carry protobuf.")
    headers: dict[str, Secret] = Field(default={}, description="Sent with every request.")
    scores: bool = Field(default=True, description="Also send scores, as log events.")


class Alert(Section):
    name: str = Field(min_length=1, description="Sent to the webhook; its state is kept under it.")
    sql: str = Field(description="Holds if it gives one true value, or else any row.")
    webhook: Url = Field(description="Gets a POST when the alert starts, and when it ends.")
    headers: dict[str, Secret] = Field(default={}, description="Sent with every call.")
    every: Interval = Field(default=timedelta(minutes=1), description="How often the query runs.")
