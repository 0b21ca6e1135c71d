"""Names of the span and log attributes that the library writes and the collector reads."""

# On the resource, or on a span to override it.
PROJECT = "otel_evals.project"

# On an observed call.
KIND = "otel_evals.kind"
INPUT = "otel_evals.input"
OUTPUT = "otel_evals.output"
MESSAGES = "otel_evals.messages"  # JSON: [{role, content}]
DOCUMENTS = "otel_evals.documents"  # JSON: [{content, id, score, metadata}]
TOOL_CALLS = "otel_evals.tool_calls"  # JSON: [{id, name, arguments}]
TAGS = "otel_evals.tags"  # an array of strings
METADATA = "otel_evals.metadata"  # a JSON object
EXPERIMENT_ID = "otel_evals.experiment.id"  # on every span that the library makes for an item
JUDGE = "otel_evals.judge"  # true on a judge's own calls, which no rule scores
SESSION_ID = "session.id"
USER_ID = "user.id"
MODEL = "gen_ai.request.model"
RESPONSE_MODEL = "gen_ai.response.model"
RESPONSE_ID = "gen_ai.response.id"
PROVIDER = "gen_ai.provider.name"
INPUT_TOKENS = "gen_ai.usage.input_tokens"  # cached tokens included
OUTPUT_TOKENS = "gen_ai.usage.output_tokens"
CACHED_TOKENS = "gen_ai.usage.cache_read.input_tokens"
CACHE_WRITE_TOKENS = "gen_ai.usage.cache_write.input_tokens"
REASONING_TOKENS = "gen_ai.usage.reasoning.output_tokens"

# On a stream's span. The token count marks a span as a stream.
STREAM_TOKEN_COUNT = "otel_evals.stream.token_count"
STREAM_TTFT_MS = "otel_evals.stream.ttft_ms"
STREAM_POLICY = "otel_evals.stream.policy"
STREAM_STOP_REASON = "otel_evals.stream.stop_reason"  # only when a guard stopped it
STREAM_RELEASED_CHARS = "otel_evals.stream.released_chars"

# On a chunk span, whose parent is the stream's span. The index marks a span as a chunk.
CHUNK_SPAN_NAME = "otel_evals.chunk"
CHUNK_INDEX = "otel_evals.chunk.index"
CHUNK_OFFSET = "otel_evals.chunk.offset"  # code points before this chunk in the stream
CHUNK_TEXT = "otel_evals.chunk.text"
CHUNK_TOKEN_OFFSETS = "otel_evals.chunk.token_offsets"  # JSON: code points from the chunk's start
CHUNK_TOKEN_TIMES_US = "otel_evals.chunk.token_times_us"  # JSON: from the chunk span's start time
CHUNK_FINAL = "otel_evals.chunk.final"
CHUNK_POLICY = "otel_evals.chunk.policy"
CHUNK_PRIVATE = "otel_evals.chunk.private"  # check the text, but do not store it
CHUNK_INPUT = "otel_evals.chunk.input"  # on the first chunk: the prompt, for judges; not stored
CHUNK_ASIDE = "otel_evals.chunk.aside"  # reasoning or tool calls' arguments; not stored
CHUNK_ASIDE_ENDS = "otel_evals.chunk.aside_ends"
# A verdict on the chunk, where a guard has given one.
CHUNK_SCORES = "otel_evals.chunk.scores"  # JSON: {check: value}
CHUNK_RELEASED = "otel_evals.chunk.released"  # code points of the stream released so far
CHUNK_STOP_REASON = "otel_evals.chunk.stop_reason"

# A score travels as a log event.
SCORE_EVENT = "gen_ai.evaluation.result"
SCORE_NAME = "gen_ai.evaluation.name"
SCORE_VALUE = "gen_ai.evaluation.score.value"
SCORE_LABEL = "gen_ai.evaluation.score.label"
SCORE_REASONING = "gen_ai.evaluation.explanation"
SCORE_ERROR = "error.type"
SCORE_PASSED = "otel_evals.score.passed"
SCORE_SOURCE = "otel_evals.score.source"  # external (the default), human or stream
SCORE_EVALUATOR = "otel_evals.score.evaluator"
