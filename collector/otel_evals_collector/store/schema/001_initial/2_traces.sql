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

COMMENT ON VIEW traces IS 'One row a trace, summed up from the spans that have arrived. Each model call counts once.';
COMMENT ON COLUMN traces.project IS 'The root''s project.';
COMMENT ON COLUMN traces.service IS 'The root''s service.';
COMMENT ON COLUMN traces.trace_id IS '32 lower-case hex digits.';
COMMENT ON COLUMN traces.root_span_id IS 'NULL until the root has arrived.';
COMMENT ON COLUMN traces.name IS 'The root''s name, or until it arrives the earliest span''s.';
COMMENT ON COLUMN traces.start_time IS 'When its first span began.';
COMMENT ON COLUMN traces.end_time IS 'When its last span ended.';
COMMENT ON COLUMN traces.duration_ms IS 'From the first start to the last end.';
COMMENT ON COLUMN traces.status IS '`error` if any span failed, else `ok`.';
COMMENT ON COLUMN traces.error IS 'The root''s error, or else the earliest one.';
COMMENT ON COLUMN traces.input IS 'The root''s input, or else the first model call''s.';
COMMENT ON COLUMN traces.output IS 'The root''s output, or else the last model call''s.';
COMMENT ON COLUMN traces.span_count IS 'How many spans it has.';
COMMENT ON COLUMN traces.model IS 'The model of its last model call.';
COMMENT ON COLUMN traces.model_calls IS 'How many calls reported usage.';
COMMENT ON COLUMN traces.input_tokens IS 'The sum over its calls, cached tokens included.';
COMMENT ON COLUMN traces.output_tokens IS 'The sum over its calls.';
COMMENT ON COLUMN traces.cached_tokens IS 'The sum over its calls.';
COMMENT ON COLUMN traces.cost_usd IS 'The sum over the calls that have a price. NULL if none has.';
COMMENT ON COLUMN traces.unpriced_calls IS 'How many calls `cost_usd` leaves out.';
COMMENT ON COLUMN traces.ttft_ms IS 'The root''s time to the first token, or else the earliest span''s.';
COMMENT ON COLUMN traces.stop_reason IS 'Why a guard stopped one of its streams.';
COMMENT ON COLUMN traces.session_id IS 'From whichever span names it, the root first.';
COMMENT ON COLUMN traces.user_id IS 'From whichever span names one, the root first.';
COMMENT ON COLUMN traces.tags IS 'From whichever span has them, the root first.';
COMMENT ON COLUMN traces.experiment_id IS 'The experiment that made the trace.';
COMMENT ON COLUMN traces.is_judge IS 'Whether it holds only a judge''s own calls.';
COMMENT ON COLUMN traces.first_seq IS 'The `seq` of the span that arrived first.';
COMMENT ON COLUMN traces.seq IS 'The `seq` of the span that arrived last.';

COMMENT ON VIEW sessions IS 'One row for the traces of a project that share a session id.';
COMMENT ON COLUMN sessions.project IS 'The project of its traces.';
COMMENT ON COLUMN sessions.session_id IS 'The id that the application gave.';
COMMENT ON COLUMN sessions.user_id IS 'The first user that its traces name.';
COMMENT ON COLUMN sessions.start_time IS 'When its first trace began.';
COMMENT ON COLUMN sessions.end_time IS 'When its last trace ended.';
COMMENT ON COLUMN sessions.trace_count IS 'How many traces it has.';
COMMENT ON COLUMN sessions.error_count IS 'How many of them failed.';
COMMENT ON COLUMN sessions.input_tokens IS 'The sum over its traces.';
COMMENT ON COLUMN sessions.output_tokens IS 'The sum over its traces.';
COMMENT ON COLUMN sessions.cost_usd IS 'The sum over its traces.';
COMMENT ON COLUMN sessions.experiment_id IS 'The experiment that made its traces.';
COMMENT ON COLUMN sessions.seq IS 'The `seq` of the span that arrived last.';
