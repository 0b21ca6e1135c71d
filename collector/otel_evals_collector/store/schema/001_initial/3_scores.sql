CREATE TABLE stored.scores (
    seq BIGINT,
    key UBIGINT,
    project VARCHAR,
    trace_id VARCHAR,
    span_id VARCHAR,
    session_id VARCHAR,
    experiment_id VARCHAR,
    item_id VARCHAR,
    repetition INTEGER,
    rule VARCHAR,
    name VARCHAR,
    evaluator VARCHAR,
    evaluator_version VARCHAR,
    evaluator_options JSON,
    value DOUBLE,
    label VARCHAR,
    passed BOOLEAN,
    higher_is_better BOOLEAN,
    reasoning VARCHAR,
    status VARCHAR,
    error VARCHAR,
    source VARCHAR,
    metadata JSON,
    input_tokens BIGINT,
    output_tokens BIGINT,
    cost_usd DOUBLE,
    created_at TIMESTAMPTZ
);

CREATE VIEW scores AS SELECT * EXCLUDE (seq, key) FROM stored.scores;

-- How far each reader that follows `seq` has come. It commits with the work that it stands for.
CREATE TABLE stored.cursors (name VARCHAR PRIMARY KEY, seq BIGINT);
