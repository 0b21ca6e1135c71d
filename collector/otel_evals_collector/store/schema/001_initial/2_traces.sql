-- One row a trace, kept up to date from its spans by store/traces.py.
CREATE TABLE stored.traces (
    seq BIGINT,        -- the newest span's
    key UBIGINT,
    first_seq BIGINT,  -- the oldest span's, so that a trace's spans are found in a narrow range
    project VARCHAR,
    service VARCHAR,
    trace_id VARCHAR,
    root_span_id VARCHAR,
    name VARCHAR,
    start_time TIMESTAMPTZ,
    end_time TIMESTAMPTZ,
    duration_ms DOUBLE,
    status VARCHAR,
    error VARCHAR,
    input VARCHAR USING COMPRESSION zstd,
    output VARCHAR USING COMPRESSION zstd,
    span_count BIGINT,
    model VARCHAR,
    model_calls BIGINT,
    input_tokens BIGINT,
    output_tokens BIGINT,
    cached_tokens BIGINT,
    cost_usd DOUBLE,
    unpriced_calls BIGINT,
    ttft_ms DOUBLE,
    stop_reason VARCHAR,
    session_id VARCHAR,
    user_id VARCHAR,
    tags JSON,
    experiment_id VARCHAR,
    is_judge BOOLEAN
);

CREATE VIEW traces AS SELECT * EXCLUDE (seq, key, first_seq), first_seq, seq FROM stored.traces;

CREATE VIEW sessions AS
SELECT
    project,
    session_id,
    arg_min(user_id, start_time) AS user_id,
    min(start_time) AS start_time,
    max(end_time) AS end_time,
    count(*) AS trace_count,
    count(*) FILTER (status = 'error') AS error_count,
    sum(input_tokens)::BIGINT AS input_tokens,
    sum(output_tokens)::BIGINT AS output_tokens,
    sum(cost_usd) AS cost_usd,
    max(experiment_id) AS experiment_id,
    max(seq) AS seq
FROM stored.traces
WHERE session_id IS NOT NULL
GROUP BY project, session_id;
