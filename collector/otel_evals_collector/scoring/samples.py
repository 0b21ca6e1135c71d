"""Turning the rows that a rule has read into samples."""

from collections import defaultdict, deque
from collections.abc import Iterable
from typing import Any

import orjson

from otel_evals.evaluators.sample import Sample
from otel_evals.evaluators.text import as_list, parsed
from otel_evals_collector.scoring.jobs import Row


def of_span(row: Row) -> Sample:
    return Sample.of_row(row)


def of_trace(row: Row) -> Sample:
    if "parts" in row:
        spans = [Sample.of_row(span) for span in _in_order(row.pop("parts"))]
        messages = (span.get("messages") for span in reversed(spans) if span["kind"] == "llm")
        row["spans"] = spans
        row["messages"] = next(filter(None, messages), None)
        row["documents"] = _once_each(d for span in spans for d in as_list(span.get("documents")))
        row["tool_calls"] = _tool_calls(spans)
    return Sample.of_row(row)


def of_session(row: Row) -> Sample:
    return Sample.of_session(row, _in_order(row.pop("parts", None)))


OF = {"span": of_span, "trace": of_trace, "session": of_session}


def _in_order(parts: list[Row] | None) -> list[Row]:
    return sorted(parts or (), key=lambda part: part["began"])


def _once_each(documents: Iterable[Any]) -> list[Any] | None:
    """A reranker's span repeats the retriever's documents."""
    found: dict[bytes, Any] = {}
    for document in documents:
        text = document.get("content") if isinstance(document, dict) else None
        found.setdefault(orjson.dumps(text or document), document)
    return list(found.values()) or None


def _tool_calls(spans: list[Sample]) -> list[Any]:
    """The calls that models asked for, and the tool spans that answer no such request."""
    calls: list[Any] = []
    ids: set[str] = set()
    unanswered: dict[str, deque[Row]] = defaultdict(deque)  # by the tool's name
    for span in spans:
        recorded = [call for call in as_list(span.get("tool_calls")) if isinstance(call, dict)]
        if span["kind"] != "tool":
            # A wrapper and the model call beneath it may both report the same request.
            asked = [dict(call) for call in recorded if str(call.get("id")) not in ids]
            ids.update(str(call["id"]) for call in asked if call.get("id"))
            calls += asked
            for call in asked:
                unanswered[str(call.get("name"))].append(call)
            continue
        made = recorded[0] if recorded else {"name": span["name"]}
        if waiting := unanswered[str(made.get("name"))]:
            request = waiting.popleft()
        else:
            calls.append(request := {"arguments": parsed(span.get("tool_input")), **made})
        request["result"] = span.get("tool_output")
    return calls
