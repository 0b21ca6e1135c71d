-- All that remains to be scored: see scoring/ranges.py.
CREATE TABLE stored.scoring_ranges (
    id VARCHAR,
    rule VARCHAR,
    scorer VARCHAR,
    rootless BOOLEAN,
    done BIGINT,
    last BIGINT,
    seqs BIGINT[],
    backfill_id VARCHAR,
    strikes INTEGER
);

CREATE TABLE stored.backfills (
    id VARCHAR,
    rule VARCHAR,
    request VARCHAR,  -- as it was typed, so that the same command finds it again
    since_us BIGINT,
    until_us BIGINT,
    force BOOLEAN,
    total BIGINT,
    scored BIGINT,
    failed BIGINT,
    kept BIGINT,
    cancelled BOOLEAN
);

-- Kept apart from the scores, which may be replaced or erased after the money is spent.
CREATE TABLE stored.judge_spend (day DATE, rule VARCHAR, cost_usd DOUBLE, PRIMARY KEY (day, rule));

CREATE VIEW judge_spend AS FROM stored.judge_spend;

COMMENT ON VIEW judge_spend IS 'What the judges of each rule have spent on each day.';
COMMENT ON COLUMN judge_spend.day IS 'The day, in UTC.';
COMMENT ON COLUMN judge_spend.rule IS 'The name of the rule.';
COMMENT ON COLUMN judge_spend.cost_usd IS 'US dollars, including scores that were replaced or erased since.';
