"""OpenInference: the instrumentations of Arize and Phoenix."""

from otel_evals_collector.dialects import messages
from otel_evals_collector.dialects.dialect import Dialect, Flat, Row, inside, kinds
from otel_evals_collector.dialects.values import parsed
from otel_evals_collector.ingest.records import Span

_MESSAGE = ("message", "message_content", "tool_call")


def _mend(span: Span, row: Row) -> None:
    """A long conversation overflows the SDK's limit of attributes. The raw values hold it all,
    unless they were dropped too."""
    if not span.dropped[0] or row.get("kind", "llm") != "llm":
        return
    request, response = parsed(row.get("request")), parsed(row.get("response"))
    if isinstance(request, dict | list) and (whole := messages.in_request(request)):
        row["prompt"] = whole
    elif "reply" not in row and "input_tokens" not in row:
        row.setdefault("input", None)  # the last turn that is left is an old one, not the question
    if isinstance(response, dict) and messages.in_response(response):
        row.pop("reply", None)


DIALECT = Dialect(
    {
        "kind": [kinds("openinference.span.kind")],
        "model": [
            "llm.response.model_name",
            "llm.model_name",
            "embedding.model_name",
            "reranker.model_name",
        ],
        "request_model": ["llm.request.model_name", inside("llm.invocation_parameters", "model")],
        "provider": ["llm.provider", "llm.system"],
        "prompt": [
            Flat("llm.input_messages", _MESSAGE),
            Flat("llm.prompts", ("prompt", "text")),
            "llm.prompts",
        ],
        "reply": [
            Flat("llm.output_messages", _MESSAGE),
            Flat("llm.choices", ("completion", "text")),
        ],
        "request": ["input.value", "reranker.query"],
        "response": ["output.value"],
        "documents": [
            Flat("retrieval.documents", ("document",)),
            Flat("reranker.output_documents", ("document",)),
        ],
        "input_tokens": ["llm.token_count.prompt"],
        "output_tokens": ["llm.token_count.completion"],
        "cached_tokens": ["llm.token_count.prompt_details.cache_read"],
        "cache_write_tokens": ["llm.token_count.prompt_details.cache_write"],
        "reasoning_tokens": ["llm.token_count.completion_details.reasoning"],
        "tags": ["tag.tags"],
        "evaluations": [Flat("evaluations", ("evaluation",))],
    },
    marks=("llm.input_messages.", "llm.output_messages."),
    adjust=_mend,
    first_token_events=("First Token Stream Event",),
)
