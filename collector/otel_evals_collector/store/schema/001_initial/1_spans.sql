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
CREATE MACRO stored.unpacked(packed, input, output) AS replace(
    replace(packed, chr(1), coalesce(to_json(input)::VARCHAR, '')),
    chr(2), coalesce(to_json(output)::VARCHAR, '')
)::JSON;

CREATE VIEW spans AS
SELECT project, service, trace_id, span_id, parent_span_id, name, kind, start_time, end_time,
    duration_ms, status, error, input, output,
    stored.unpacked(packed_messages, input, NULL) AS messages,
    model, provider, response_id, input_tokens, output_tokens, cached_tokens, reasoning_tokens,
    cost_usd, ttft_ms, tool_calls, documents, session_id, user_id, tags, experiment_id, is_judge,
    stored.unpacked(packed_attributes, input, output) AS attributes,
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
