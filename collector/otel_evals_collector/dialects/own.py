"""The spans of the `otel_evals` library. Model and usage are under the GenAI names."""

from otel_evals import attributes as names
from otel_evals_collector.dialects.dialect import Dialect

DIALECT = Dialect(
    {
        "project": [names.PROJECT],
        "kind": [names.KIND],
        "input": [names.INPUT],
        "output": [names.OUTPUT],
        "prompt": [names.MESSAGES],
        "documents": [names.DOCUMENTS],
        "tool_calls": [names.TOOL_CALLS],
        "tags": [names.TAGS],
        "experiment_id": [names.EXPERIMENT_ID],
        "is_judge": [names.JUDGE],
        "session_id": [names.SESSION_ID],
        "user_id": [names.USER_ID],
        "token_count": [names.STREAM_TOKEN_COUNT],
        "ttft_ms": [names.STREAM_TTFT_MS],
        "policy": [names.STREAM_POLICY],
        "stop_reason": [names.STREAM_STOP_REASON],
        "released_chars": [names.STREAM_RELEASED_CHARS],
    }
)
