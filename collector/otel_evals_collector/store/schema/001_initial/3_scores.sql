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
    created_at TIMESTAMPTZ,
    scorer VARCHAR,    -- on an online score, which of its rule's evaluators made it
    target_seq BIGINT  -- and the `seq` of the row that it read
);

CREATE VIEW scores AS SELECT * EXCLUDE (seq, key, scorer, target_seq) FROM stored.scores;

COMMENT ON VIEW scores IS 'One row a score, whoever made it: a rule, an experiment, a stream guard, a person or another system.';
COMMENT ON COLUMN scores.project IS 'The project of what was scored.';
COMMENT ON COLUMN scores.trace_id IS 'The trace that was scored, or that of the span. NULL on the score of a session.';
COMMENT ON COLUMN scores.span_id IS 'The span that was scored. NULL on the score of a whole trace or session.';
COMMENT ON COLUMN scores.session_id IS 'The session that was scored, or that of the span or trace.';
COMMENT ON COLUMN scores.experiment_id IS 'The experiment whose evaluator made it.';
COMMENT ON COLUMN scores.item_id IS 'The dataset item, in an experiment.';
COMMENT ON COLUMN scores.repetition IS 'Which run of the item, in an experiment.';
COMMENT ON COLUMN scores.rule IS 'The rule or stream policy that made it.';
COMMENT ON COLUMN scores.name IS 'What it measures.';
COMMENT ON COLUMN scores.evaluator IS 'The name of the evaluator that made it.';
COMMENT ON COLUMN scores.evaluator_version IS 'The version that the evaluator states, or else a hash of its source.';
COMMENT ON COLUMN scores.evaluator_options IS 'The options that the evaluator was made with, without keys.';
COMMENT ON COLUMN scores.value IS 'The number. NULL for a label alone, and for a score that failed or was skipped.';
COMMENT ON COLUMN scores.label IS 'The category, if there is one.';
COMMENT ON COLUMN scores.passed IS 'The verdict of the evaluator or of a threshold. NULL if neither gave one.';
COMMENT ON COLUMN scores.higher_is_better IS 'The direction of the value.';
COMMENT ON COLUMN scores.reasoning IS 'Why, in the words of the evaluator or the reviewer.';
COMMENT ON COLUMN scores.status IS 'success, failed or skipped.';
COMMENT ON COLUMN scores.error IS 'Why it failed.';
COMMENT ON COLUMN scores.source IS 'online, experiment, stream, human or external.';
COMMENT ON COLUMN scores.metadata IS 'Whatever else the evaluator returned.';
COMMENT ON COLUMN scores.input_tokens IS 'Tokens that a judge read.';
COMMENT ON COLUMN scores.output_tokens IS 'Tokens that a judge wrote.';
COMMENT ON COLUMN scores.cost_usd IS 'What the call to the judge cost, in US dollars.';
COMMENT ON COLUMN scores.created_at IS 'When it was made.';

-- How far each reader that follows `seq` has come. It commits with the work that it stands for.
CREATE TABLE stored.cursors (name VARCHAR PRIMARY KEY, seq BIGINT);
