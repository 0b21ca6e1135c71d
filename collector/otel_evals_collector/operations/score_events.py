"""Stored scores as `gen_ai.evaluation.result` log events."""

import pyarrow as pa
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest
from opentelemetry.proto.logs.v1.logs_pb2 import ScopeLogs

from otel_evals import attributes as names
from otel_evals.tracing.scores import event_attributes
from otel_evals_collector.ingest.batch import rows_of
from otel_evals_collector.ingest.to_otlp import fill_attributes


def scores_request(scores: pa.Table) -> ExportLogsServiceRequest:
    """A skipped score says nothing about its trace, and is left out."""
    request = ExportLogsServiceRequest()
    projects: dict[str, ScopeLogs] = {}
    for row in rows_of(scores):
        if row["status"] == "skipped":
            continue
        if row["project"] not in projects:
            resource = request.resource_logs.add()
            origin = {"service.name": "otel-evals", names.PROJECT: row["project"]}
            fill_attributes(resource.resource.attributes, origin)
            projects[row["project"]] = resource.scope_logs.add()
        event = projects[row["project"]].log_records.add(
            event_name=names.SCORE_EVENT,
            time_unix_nano=row["created_at"] * 1000,
            trace_id=bytes.fromhex(row["trace_id"] or ""),
            span_id=bytes.fromhex(row["span_id"] or ""),
        )
        fill_attributes(event.attributes, event_attributes(row))
    return request
