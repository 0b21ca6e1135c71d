"""Message content sent as log events: one event a message, or one with the whole call."""

from collections.abc import Iterable
from typing import Any

from otel_evals_collector.dialects import content, reading
from otel_evals_collector.dialects.dialect import Row
from otel_evals_collector.dialects.values import count, parsed
from otel_evals_collector.ingest.records import Attributes

DETAILS = "gen_ai.client.inference.operation.details"
CHOICE = "gen_ai.choice"
ROLES = {f"gen_ai.{r}.message": r for r in ("system", "developer", "user", "assistant", "tool")}
NAMES = frozenset([DETAILS, CHOICE, *ROLES])
COLUMNS = ("input", "output", "messages", "tool_calls")


def content_of(events: Iterable[tuple[str, Any, Attributes]]) -> Row:
    """The `COLUMNS` that one span's events fill. Each is a name, a body and attributes."""
    row: Row = {"kind": "llm"}
    prompt, choices = [], []
    for name, sent, attributes in events:
        body = parsed(sent)
        if name == DETAILS:
            found, _ = reading.fields_in((body if isinstance(body, dict) else {}) | attributes)
            row |= {
                field: found[field] for field in ("system", "prompt", "reply") if field in found
            }
        elif name == CHOICE:
            choices.append(body if isinstance(body, dict) else {"message": body})
        else:
            message = body if isinstance(body, dict) else {"content": sent}
            answers = {"tool_call_id": message.get("id")} if ROLES[name] == "tool" else {}
            prompt.append({"role": ROLES[name]} | message | answers)
    if prompt:
        row.setdefault("prompt", prompt)
    if choices:
        best = min(choices, key=lambda choice: count(choice.get("index")) or 0)
        row.setdefault("reply", [best.get("message")])
    content.fill(row)
    return {column: row[column] for column in COLUMNS if column in row}
