"""The sections of `otel-evals.yaml`. Each part of the collector defines its own."""

from pathlib import Path

from pydantic import Field, PositiveFloat, PositiveInt, PrivateAttr

from otel_evals_collector.guard.config import GuardSettings, Policy
from otel_evals_collector.ingest.config import Masking, Price
from otel_evals_collector.operations.config import Alert, Archive, Forward, Retention
from otel_evals_collector.scoring.config import Rule, ScoringSettings
from otel_evals_collector.section import Section
from otel_evals_collector.store.queries import QueryLimits


class Limits(Section):
    request_mb: PositiveInt = Field(
        default=64, description="The largest request, after decompression. gRPC needs a restart."
    )
    query_rows: PositiveInt = Field(
        default=QueryLimits.rows, description="A query with more rows is refused."
    )
    query_result_mb: PositiveInt = Field(
        default=QueryLimits.result_mb, description="A query with a larger result is refused."
    )
    query_seconds: PositiveFloat = Field(
        default=QueryLimits.seconds, description="A query that runs longer is stopped."
    )
    database_memory_mb: int = Field(
        default=QueryLimits.memory_mb,
        ge=256,
        description="DuckDB's memory; queries that need more spill to disk. Needs a restart.",
    )

    @property
    def query(self) -> QueryLimits:
        return QueryLimits(
            self.query_rows, self.query_result_mb, self.query_seconds, self.database_memory_mb
        )


class Config(Section):
    rules: list[Rule] = Field(default=[], description="Evaluators to run on what arrives.")
    scoring: ScoringSettings = Field(default=ScoringSettings(), description="How rules are run.")
    policies: list[Policy] = Field(default=[], description="Guards that `guard=` can name.")
    guard: GuardSettings = Field(default=GuardSettings(), description="Limits on guarded streams.")
    credentials: dict[str, str] = Field(
        default={}, description="For each credential's name, the variable that holds its key."
    )
    prices: list[Price] = Field(default=[], description="Prices that replace the built-in ones.")
    masking: list[Masking] = Field(default=[], description="What is hidden before it is stored.")
    retention: Retention = Field(default=Retention(), description="When old traces are deleted.")
    archive: Archive | None = Field(default=None, description="A copy in Parquet files, by day.")
    forward: list[Forward] = Field(default=[], description="Other OTLP backends to send to.")
    alerts: list[Alert] = Field(default=[], description="Queries that call a webhook.")
    limits: Limits = Field(default=Limits(), description="Limits on requests and queries.")

    _folder: Path = PrivateAttr(default_factory=Path.cwd)

    @property
    def folder(self) -> Path:
        """Where the file lies: users' modules are imported, and paths are read, from there."""
        return self._folder
