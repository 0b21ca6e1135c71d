-- Tables live in the schema `stored`; the views in `main` are the public names.
-- `seq` and `key` are filled by the store: see store/rows.py.
CREATE TABLE stored.spans (
    seq BIGINT,
    key UBIGINT,
    project VARCHAR,
    service VARCHAR,
    trace_id VARCHAR,
    span_id VARCHAR,
    parent_span_id VARCHAR,
    name VARCHAR,
    kind VARCHAR,
    start_time TIMESTAMPTZ,
    end_time TIMESTAMPTZ,
    duration_ms DOUBLE,
    status VARCHAR,
    error VARCHAR,
    input VARCHAR USING COMPRESSION zstd,
    output VARCHAR USING COMPRESSION zstd,
    packed_messages VARCHAR USING COMPRESSION zstd,
    model VARCHAR,
    provider VARCHAR,
    response_id VARCHAR,
    input_tokens BIGINT,
    output_tokens BIGINT,
    cached_tokens BIGINT,
    reasoning_tokens BIGINT,
    cost_usd DOUBLE,
    ttft_ms DOUBLE,
    tool_calls JSON USING COMPRESSION zstd,
    documents JSON USING COMPRESSION zstd,
    session_id VARCHAR,
    user_id VARCHAR,
    tags JSON,
    experiment_id VARCHAR,
    is_judge BOOLEAN,
    token_count BIGINT,
    policy VARCHAR,
    stop_reason VARCHAR,
    released_chars BIGINT,
    packed_attributes VARCHAR USING COMPRESSION zstd,
    events JSON USING COMPRESSION zstd,
    resource JSON,
    otlp JSON,
    from_logs BOOLEAN,  -- it came without content, which its log events may give
    first_seq BIGINT    -- on a span that was stored anew, its first `seq`
);

-- A prompt or an answer would be stored up to three times. In the packed columns the characters 1
-- and 2 stand for a JSON string that equals `input` or `output`.
CREATE MACRO stored.unpacked(packed, mark, text) AS
CASE WHEN contains(packed, mark) THEN replace(packed, mark, to_json(text)::VARCHAR) ELSE packed END;

CREATE VIEW spans AS
SELECT project, service, trace_id, span_id, parent_span_id, name, kind, start_time, end_time,
    duration_ms, status, error, input, output,
    stored.unpacked(packed_messages, chr(1), input)::JSON AS messages,
    model, provider, response_id, input_tokens, output_tokens, cached_tokens, reasoning_tokens,
    cost_usd, ttft_ms, tool_calls, documents, session_id, user_id, tags, experiment_id, is_judge,
    stored.unpacked(stored.unpacked(packed_attributes, chr(2), output), chr(1), input)::JSON
        AS attributes,
    events, resource, otlp, first_seq, seq
FROM stored.spans;

CREATE TABLE stored.logs (
    seq BIGINT,
    key UBIGINT,
    digest VARCHAR,
    project VARCHAR,
    service VARCHAR,
    trace_id VARCHAR,
    span_id VARCHAR,
    span_key UBIGINT,     -- the span id as a number, on an event with a span's content
    response_id VARCHAR,  -- on a score event that names no trace
    time TIMESTAMPTZ,
    event_name VARCHAR,
    severity VARCHAR,
    body JSON USING COMPRESSION zstd,
    attributes JSON USING COMPRESSION zstd,
    resource JSON
);

CREATE VIEW logs AS SELECT * EXCLUDE (seq, key, digest, span_key, response_id) FROM stored.logs;

CREATE TABLE stored.chunks (
    seq BIGINT,
    key UBIGINT,
    project VARCHAR,
    trace_id VARCHAR,
    span_id VARCHAR,
    chunk_index BIGINT,
    char_offset BIGINT,
    text VARCHAR USING COMPRESSION zstd,
    start_time TIMESTAMPTZ,
    end_time TIMESTAMPTZ,
    token_offsets JSON USING COMPRESSION zstd,
    token_times_us JSON USING COMPRESSION zstd,
    is_final BOOLEAN,
    policy VARCHAR,
    scores JSON,
    released_chars BIGINT,
    stop_reason VARCHAR
);

COMMENT ON VIEW spans IS 'One row a span, from any instrumentation. A stream''s chunk spans are in `chunks`.';
COMMENT ON COLUMN spans.project IS 'The resource attribute `otel_evals.project`, or `default`.';
COMMENT ON COLUMN spans.service IS 'The resource attribute `service.name`.';
COMMENT ON COLUMN spans.trace_id IS '32 lower-case hex digits.';
COMMENT ON COLUMN spans.span_id IS '16 lower-case hex digits.';
COMMENT ON COLUMN spans.parent_span_id IS 'NULL on a root.';
COMMENT ON COLUMN spans.name IS 'The span''s name.';
COMMENT ON COLUMN spans.kind IS '`llm`, `retriever`, `tool`, `agent`, `embedding`, `reranker`, `task`, or an instrumentation''s own word.';
COMMENT ON COLUMN spans.start_time IS 'When it began, by the sender''s clock.';
COMMENT ON COLUMN spans.end_time IS 'When it ended.';
COMMENT ON COLUMN spans.duration_ms IS 'How long it took.';
COMMENT ON COLUMN spans.status IS '`ok` or `error`.';
COMMENT ON COLUMN spans.error IS 'What went wrong.';
COMMENT ON COLUMN spans.input IS 'On a model call, the last user message. On a retriever, the query. On an observed call, the arguments as JSON.';
COMMENT ON COLUMN spans.output IS 'On a model call, the answer''s text. Otherwise what was returned, as text or JSON.';
COMMENT ON COLUMN spans.messages IS 'The prompt: `[{role, content}]`, with `tool_calls` or `tool_call_id` where they apply.';
COMMENT ON COLUMN spans.model IS 'The model that answered, or else the one that was asked for.';
COMMENT ON COLUMN spans.provider IS 'Who served the model, as the instrumentation names it.';
COMMENT ON COLUMN spans.response_id IS 'The provider''s id of the response.';
COMMENT ON COLUMN spans.input_tokens IS 'Cached tokens included. Wrappers may repeat usage, so take totals from `traces`.';
COMMENT ON COLUMN spans.output_tokens IS 'Reasoning tokens included.';
COMMENT ON COLUMN spans.cached_tokens IS 'The input tokens that were read from the provider''s cache.';
COMMENT ON COLUMN spans.reasoning_tokens IS 'The output tokens that were spent on reasoning.';
COMMENT ON COLUMN spans.cost_usd IS 'At the price of the time of the call. NULL when the model or the usage is unknown.';
COMMENT ON COLUMN spans.ttft_ms IS 'The time to the first token.';
COMMENT ON COLUMN spans.tool_calls IS 'The calls that the model asked for: `[{id, name, arguments}]`.';
COMMENT ON COLUMN spans.documents IS 'What a retriever found: `[{content, id, score, metadata}]`.';
COMMENT ON COLUMN spans.session_id IS 'The session, if this span names it.';
COMMENT ON COLUMN spans.user_id IS 'The user, if this span names one.';
COMMENT ON COLUMN spans.tags IS 'A list of texts.';
COMMENT ON COLUMN spans.experiment_id IS 'The experiment that made the span.';
COMMENT ON COLUMN spans.is_judge IS 'Whether it is a judge''s own call, which no rule scores.';
COMMENT ON COLUMN spans.attributes IS 'Every attribute as it was sent, but for masking.';
COMMENT ON COLUMN spans.events IS '`[{name, time_unix_nano, attributes}]`.';
COMMENT ON COLUMN spans.resource IS 'The resource''s attributes.';
COMMENT ON COLUMN spans.otlp IS 'The rest of the OTLP span: its kind, flags, links, scope and dropped counts.';
COMMENT ON COLUMN spans.first_seq IS 'The `seq` that it had before log events gave it content, if they did.';
COMMENT ON COLUMN spans.seq IS 'The order of arrival, which is about its time in microseconds since 1970.';

COMMENT ON VIEW logs IS 'One row an OTLP log record.';
COMMENT ON COLUMN logs.project IS 'The resource attribute `otel_evals.project`, or `default`.';
COMMENT ON COLUMN logs.service IS 'The resource attribute `service.name`.';
COMMENT ON COLUMN logs.trace_id IS 'The trace that it belongs to, if any.';
COMMENT ON COLUMN logs.span_id IS 'The span that it belongs to, if any.';
COMMENT ON COLUMN logs.time IS 'When it happened, or else when it was observed.';
COMMENT ON COLUMN logs.event_name IS 'The name of the event, such as `gen_ai.choice`.';
COMMENT ON COLUMN logs.severity IS 'Such as `INFO` or `ERROR`.';
COMMENT ON COLUMN logs.body IS 'The record''s body.';
COMMENT ON COLUMN logs.attributes IS 'The record''s attributes.';
COMMENT ON COLUMN logs.resource IS 'The resource''s attributes.';
