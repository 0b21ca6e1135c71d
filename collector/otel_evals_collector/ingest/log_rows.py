"""From received log records to rows of `logs`. A score event's row carries its score along."""

import hashlib
import time
from collections import Counter

from otel_evals import attributes as names
from otel_evals_collector.dialects import events, scores, values
from otel_evals_collector.dialects.values import dumps
from otel_evals_collector.ingest.batch import Batch, Row
from otel_evals_collector.ingest.masking import Masker
from otel_evals_collector.ingest.records import Log, Origin, Records, is_id
from otel_evals_collector.ingest.span_rows import shared_columns

_SEVERITIES = ("TRACE", "DEBUG", "INFO", "WARN", "ERROR", "FATAL")


def add_logs(batch: Batch, origin: Origin, logs: Records[Log], masker: Masker) -> None:
    shared = shared_columns(origin, masker)
    batch.repeat(len(logs) * len(shared["resource"]))
    seen: Counter[bytes] = Counter()
    for log in logs:
        get = log.attributes.get
        event = log.event_name or values.name(get("event.name"))
        has_trace = is_id(log.trace_id, 32)
        row: Row = shared | {
            "trace_id": log.trace_id if has_trace else None,
            "span_id": log.span_id if has_trace and is_id(log.span_id, 16) else None,
            "time": log.time_ns // 1000,
            "event_name": masker.value(event),
            "severity": masker.text(log.severity_text) or _severity(log.severity_number),
            "body": None if log.body is None else dumps(masker.value(log.body)),
            "attributes": dumps(masker.value(log.attributes)),
        }
        if project := values.name(get(names.PROJECT)):
            row["project"] = masker.text(project)
        # A log record has no id. The same one in a resent request has the same digest; its twin
        # within a request does not.
        digest = hashlib.sha256(repr((log.time_ns, *row.values())).encode()).digest()
        seen[digest] += 1
        row["digest"] = f"{digest[:12].hex()}{seen[digest]}"
        if event in events.NAMES and row["span_id"]:
            row["span_key"] = int(log.span_id, 16)
        elif event == names.SCORE_EVENT:
            score = scores.in_event(masker.without_keys(log.attributes))
            if score is None:
                batch.reject(f"an evaluation event needs {names.SCORE_NAME}")
                continue
            created_at = (log.time_ns or time.time_ns()) // 1000
            row["score"] = masker.score(score) | {"created_at": created_at}
            if not has_trace:
                row["response_id"] = masker.identity(values.name(get("gen_ai.response.id")))
        batch.logs.append(row)


def _severity(number: int) -> str | None:
    return _SEVERITIES[(number - 1) // 4] if 1 <= number <= 24 else None
