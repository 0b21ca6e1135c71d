"""Alerts: a query on a schedule, and a webhook call each time its answer changes."""

import asyncio
import logging
import time
from collections.abc import Iterator
from datetime import UTC, datetime

from prometheus_client import Counter, Gauge

from otel_evals.errors import OtelEvalsError, Unavailable
from otel_evals.formats import to_json
from otel_evals.query import QueryResult
from otel_evals_collector.collector import Collector, Part
from otel_evals_collector.config import Config
from otel_evals_collector.operations.config import Alert
from otel_evals_collector.section import Fault, repeated_names

log = logging.getLogger(__name__)

ROWS_SENT = 10
RETRY_S = 10
FIRING = Gauge("otel_evals_alert_firing", "1 while an alert holds", ["alert"])
FAILURES = Counter("otel_evals_alert_failures", "Failed alert queries and calls", ["alert"])


class Alerts(Part):
    def __init__(self, collector: Collector) -> None:
        super().__init__(collector)
        self._due: dict[str, float] = {}
        self._running: dict[str, asyncio.Task[None]] = {}
        self._undelivered: dict[str, bytes] = {}

    def check(self, config: Config) -> Iterator[Fault]:
        yield from repeated_names("alerts", (alert.name for alert in config.alerts))
        for index, alert in enumerate(config.alerts):
            try:
                self.store.validate(alert.sql)
            except OtelEvalsError as error:
                yield Fault(("alerts", index, "sql"), str(error))

    def configure(self, config: Config) -> None:
        self._due.clear()

    async def start(self) -> None:
        self.repeat(self._start_due, every_s=0.1)

    async def stop(self) -> None:
        await super().stop()
        await asyncio.gather(*self._running.values(), return_exceptions=True)

    async def _start_due(self) -> None:
        now = time.monotonic()
        for alert in self.collector.config.alerts:
            running = self._running.get(alert.name)
            if now >= self._due.get(alert.name, 0) and (running is None or running.done()):
                self._due[alert.name] = now + alert.every.total_seconds()
                self._running[alert.name] = asyncio.create_task(asyncio.to_thread(self._run, alert))

    def _run(self, alert: Alert) -> None:
        cursor = f"alert:{alert.name}"
        try:
            told_firing = bool(self.store.position(cursor))
            # A change that could not be delivered is still owed, even if it has since reversed.
            if alert.name not in self._undelivered:
                result = QueryResult(self.store.query(alert.sql))
                firing = _holds(result)
                FIRING.labels(alert.name).set(firing)
                if firing == told_firing:
                    return
                self._undelivered[alert.name] = _message(alert, firing, result)
            _call(alert, self._undelivered[alert.name])
            self.store.advance(cursor, int(not told_firing))
            del self._undelivered[alert.name]
        except OtelEvalsError as error:
            FAILURES.labels(alert.name).inc()
            log.warning("The alert %s will try again: %s", alert.name, error)
            self._due[alert.name] = time.monotonic() + min(RETRY_S, alert.every.total_seconds())


def _holds(result: QueryResult) -> bool:
    table = result.arrow()
    if table.shape == (1, 1) and table.field(0).type in ("bool", "null"):
        return bool(result.rows[0][0])
    return len(result) > 0


def _message(alert: Alert, firing: bool, result: QueryResult) -> bytes:
    state = "firing" if firing else "resolved"
    return to_json(
        {
            "alert": alert.name,
            "state": state,
            "time": datetime.now(UTC),
            "text": f"otel-evals: {alert.name} is {state}",  # chat webhooks show this field
            "rows": QueryResult(result.arrow().slice(0, ROWS_SENT)).dicts(),
        }
    )


def _call(alert: Alert, message: bytes) -> None:
    import httpx

    headers = {"content-type": "application/json", **alert.headers}
    try:
        response = httpx.post(alert.webhook, content=message, headers=headers, timeout=10)
    except httpx.HTTPError as error:  # its text may hold the URL, which is often the secret
        raise Unavailable(f"the webhook does not answer ({type(error).__name__})") from None
    if not response.is_success:
        raise Unavailable(f"the webhook answered {response.status_code}")
