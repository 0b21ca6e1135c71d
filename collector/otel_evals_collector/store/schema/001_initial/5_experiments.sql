CREATE TABLE stored.projects (project_id VARCHAR, name VARCHAR, created_at TIMESTAMPTZ);

CREATE TABLE stored.applications (
    application_id VARCHAR,
    project_id VARCHAR,
    name VARCHAR,
    created_at TIMESTAMPTZ
);

CREATE TABLE stored.datasets (
    dataset_id VARCHAR,
    project VARCHAR,
    application_id VARCHAR,
    name VARCHAR,
    description VARCHAR,
    metadata JSON,
    created_at TIMESTAMPTZ,
    deleted_at TIMESTAMPTZ  -- a deleted dataset stays for as long as an experiment refers to it
);

-- A change takes effect when it gets its row here, however many requests brought its items.
CREATE TABLE stored.dataset_versions (
    dataset_id VARCHAR,
    version INTEGER,
    change_id VARCHAR,
    added BIGINT,
    removed BIGINT,
    created_at TIMESTAMPTZ
);

-- An item's content is never edited: a new row replaces it, and the old one gets `removed_in`.
CREATE TABLE stored.dataset_items (
    dataset_id VARCHAR,
    change_id VARCHAR,
    batch INTEGER,    -- which of the change's requests brought it
    position BIGINT,  -- orders a dataset's items
    size BIGINT,      -- in bytes, which bounds a page of items
    item_id VARCHAR,
    inputs JSON USING COMPRESSION zstd,
    expected_outputs JSON USING COMPRESSION zstd,
    metadata JSON USING COMPRESSION zstd,
    extras JSON USING COMPRESSION zstd,
    source_name VARCHAR,
    source_id VARCHAR,
    source_trace_id VARCHAR,
    source_span_id VARCHAR,
    created_at TIMESTAMPTZ,
    removed_in INTEGER
);

CREATE TABLE stored.experiments (
    experiment_id VARCHAR,
    project VARCHAR,
    name VARCHAR,
    description VARCHAR,
    dataset_id VARCHAR,
    dataset_version INTEGER,
    item_count BIGINT,
    repetitions INTEGER,
    task VARCHAR,
    evaluators JSON,
    metadata JSON,
    tags JSON,
    git_commit VARCHAR,
    git_dirty BOOLEAN,
    status VARCHAR,
    runner VARCHAR,  -- the only process whose results are accepted
    created_at TIMESTAMPTZ,
    heartbeat_at TIMESTAMPTZ,
    finished_at TIMESTAMPTZ
);

CREATE TABLE stored.experiment_results (
    experiment_id VARCHAR,
    batch_id VARCHAR,  -- makes a request safe to send twice
    item_id VARCHAR,
    repetition INTEGER,
    trace_id VARCHAR,
    span_id VARCHAR,
    status VARCHAR,
    output JSON USING COMPRESSION zstd,
    metadata JSON,
    error VARCHAR,
    stop_reason VARCHAR,
    attempts INTEGER,
    start_time TIMESTAMPTZ,
    duration_ms DOUBLE
);

CREATE VIEW projects AS FROM stored.projects;

CREATE VIEW applications AS FROM stored.applications;

CREATE VIEW dataset_versions AS SELECT * EXCLUDE (change_id) FROM stored.dataset_versions;

-- Version V of a dataset is the rows with added_in <= V AND (removed_in IS NULL OR removed_in > V).
CREATE VIEW dataset_item_history AS
SELECT item.* EXCLUDE (change_id, batch, size), change.version AS added_in
FROM stored.dataset_items item
JOIN stored.dataset_versions change USING (dataset_id, change_id);

CREATE VIEW dataset_items AS
SELECT * EXCLUDE (removed_in)
FROM dataset_item_history
WHERE removed_in IS NULL
    AND dataset_id IN (SELECT dataset_id FROM stored.datasets WHERE deleted_at IS NULL);

CREATE VIEW datasets AS
SELECT
    dataset.* EXCLUDE (deleted_at),
    coalesce(latest.version, 0) AS version,
    coalesce(counted.item_count, 0) AS item_count,
    coalesce(latest.updated_at, dataset.created_at) AS updated_at
FROM stored.datasets dataset
LEFT JOIN (
    SELECT dataset_id, max(version) AS version, max(created_at) AS updated_at
    FROM stored.dataset_versions GROUP BY dataset_id
) latest USING (dataset_id)
LEFT JOIN (
    SELECT dataset_id, count(*) AS item_count FROM dataset_items GROUP BY dataset_id
) counted USING (dataset_id)
WHERE deleted_at IS NULL;

-- A run whose process has gone silent reads as interrupted, even with no collector running.
CREATE VIEW experiments AS
SELECT
    experiment.* EXCLUDE (runner, heartbeat_at) REPLACE (
        CASE WHEN status = 'running' AND heartbeat_at < now() - INTERVAL 20 SECONDS
            THEN 'interrupted' ELSE status END AS status
    ),
    dataset.name AS dataset_name,
    dataset.application_id,
    coalesce(counted.result_count, 0) AS result_count,
    coalesce(counted.failed_count, 0) AS failed_count
FROM stored.experiments experiment
JOIN stored.datasets dataset USING (dataset_id)
LEFT JOIN (
    SELECT experiment_id, count(*) AS result_count,
        count(*) FILTER (status = 'failed') AS failed_count
    FROM stored.experiment_results GROUP BY experiment_id
) counted USING (experiment_id);

CREATE VIEW experiment_results AS
SELECT
    result.* EXCLUDE (batch_id),
    item.dataset_id,
    item.position,
    item.inputs,
    item.expected_outputs,
    item.metadata AS item_metadata,
    item.extras
FROM stored.experiment_results result
JOIN stored.experiments experiment USING (experiment_id)
JOIN dataset_item_history item
    ON item.dataset_id = experiment.dataset_id AND item.item_id = result.item_id
WHERE item.added_in <= experiment.dataset_version
    AND coalesce(item.removed_in > experiment.dataset_version, true);
