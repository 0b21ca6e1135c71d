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
    request_mb: PositiveInt = 64
    query_rows: PositiveInt = QueryLimits.rows
    query_result_mb: PositiveInt = QueryLimits.result_mb
    query_seconds: PositiveFloat = QueryLimits.seconds
    database_memory_mb: int = Field(default=QueryLimits.memory_mb, ge=256)

    @property
    def query(self) -> QueryLimits:
        return QueryLimits(
            self.query_rows, self.query_result_mb, self.query_seconds, self.database_memory_mb
        )


class Config(Section):
    rules: list[Rule] = []
    scoring: ScoringSettings = ScoringSettings()
    policies: list[Policy] = []
    guard: GuardSettings = GuardSettings()
    credentials: dict[str, str] = {}  # a credential's name -> the environment variable with its key
    prices: list[Price] = []
    masking: list[Masking] = []
    retention: Retention = Retention()
    archive: Archive | None = None
    forward: list[Forward] = []
    alerts: list[Alert] = []
    limits: Limits = Limits()

    _folder: Path = PrivateAttr(default_factory=Path.cwd)

    @property
    def folder(self) -> Path:
        """Where the file lies: users' modules are imported, and paths are read, from there."""
        return self._folder
