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
    batch BIGINT,    -- the last of its requests that was stored, so that one may be sent twice
    created_at TIMESTAMPTZ,
    heartbeat_at TIMESTAMPTZ,
    finished_at TIMESTAMPTZ
);

CREATE TABLE stored.experiment_results (
    experiment_id VARCHAR,
    position BIGINT,  -- in order of arrival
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
    experiment.* EXCLUDE (runner, batch, heartbeat_at) REPLACE (
        CASE WHEN status = 'running' AND heartbeat_at < now() - INTERVAL 10 SECONDS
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
    result.* EXCLUDE (position),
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

COMMENT ON VIEW projects IS 'Projects that were created, or that hold a dataset.';
COMMENT ON COLUMN projects.project_id IS 'The project''s id.';
COMMENT ON COLUMN projects.name IS 'Its name, as in the `project` column of other relations.';
COMMENT ON COLUMN projects.created_at IS 'When it was created.';

COMMENT ON VIEW applications IS 'Applications, which group a project''s datasets.';
COMMENT ON COLUMN applications.application_id IS 'The application''s id.';
COMMENT ON COLUMN applications.project_id IS 'Its project.';
COMMENT ON COLUMN applications.name IS 'Its name, unique in the project.';
COMMENT ON COLUMN applications.created_at IS 'When it was created.';

COMMENT ON VIEW datasets IS 'Named sets of test cases.';
COMMENT ON COLUMN datasets.dataset_id IS 'The dataset''s id.';
COMMENT ON COLUMN datasets.project IS 'Its project.';
COMMENT ON COLUMN datasets.application_id IS 'Its application, if any.';
COMMENT ON COLUMN datasets.name IS 'Its name.';
COMMENT ON COLUMN datasets.description IS 'What it is for.';
COMMENT ON COLUMN datasets.metadata IS 'The user''s own JSON object.';
COMMENT ON COLUMN datasets.created_at IS 'When it was created.';
COMMENT ON COLUMN datasets.version IS 'The newest version; 0 before the first change.';
COMMENT ON COLUMN datasets.item_count IS 'Items in the newest version.';
COMMENT ON COLUMN datasets.updated_at IS 'When its items last changed.';

COMMENT ON VIEW dataset_versions IS 'One row for each change to a dataset''s items.';
COMMENT ON COLUMN dataset_versions.dataset_id IS 'The dataset.';
COMMENT ON COLUMN dataset_versions.version IS 'The version that the change made, from 1.';
COMMENT ON COLUMN dataset_versions.added IS 'Items added.';
COMMENT ON COLUMN dataset_versions.removed IS 'Items removed or replaced.';
COMMENT ON COLUMN dataset_versions.created_at IS 'When it took effect.';

COMMENT ON VIEW dataset_items IS 'The items of each dataset''s newest version.';
COMMENT ON COLUMN dataset_items.dataset_id IS 'The dataset.';
COMMENT ON COLUMN dataset_items.position IS 'Orders a dataset''s items.';
COMMENT ON COLUMN dataset_items.item_id IS 'The item''s id, unique in a version.';
COMMENT ON COLUMN dataset_items.inputs IS 'What the task is given.';
COMMENT ON COLUMN dataset_items.expected_outputs IS 'What it should return.';
COMMENT ON COLUMN dataset_items.metadata IS 'Labels, such as a category.';
COMMENT ON COLUMN dataset_items.extras IS 'More for the task and the evaluators, such as context.';
COMMENT ON COLUMN dataset_items.source_name IS 'Where the item came from.';
COMMENT ON COLUMN dataset_items.source_id IS 'Its id there.';
COMMENT ON COLUMN dataset_items.source_trace_id IS 'The trace that it was made from.';
COMMENT ON COLUMN dataset_items.source_span_id IS 'The span that it was made from.';
COMMENT ON COLUMN dataset_items.created_at IS 'When it was added.';
COMMENT ON COLUMN dataset_items.added_in IS 'The first version that holds it.';

COMMENT ON VIEW dataset_item_history IS 'The items of every version. Version V has those with added_in <= V and removed_in NULL or > V.';
COMMENT ON COLUMN dataset_item_history.dataset_id IS 'The dataset.';
COMMENT ON COLUMN dataset_item_history.position IS 'Orders a dataset''s items.';
COMMENT ON COLUMN dataset_item_history.item_id IS 'The item''s id, unique in a version.';
COMMENT ON COLUMN dataset_item_history.inputs IS 'What the task is given.';
COMMENT ON COLUMN dataset_item_history.expected_outputs IS 'What it should return.';
COMMENT ON COLUMN dataset_item_history.metadata IS 'Labels, such as a category.';
COMMENT ON COLUMN dataset_item_history.extras IS 'More for the task and the evaluators, such as context.';
COMMENT ON COLUMN dataset_item_history.source_name IS 'Where the item came from.';
COMMENT ON COLUMN dataset_item_history.source_id IS 'Its id there.';
COMMENT ON COLUMN dataset_item_history.source_trace_id IS 'The trace that it was made from.';
COMMENT ON COLUMN dataset_item_history.source_span_id IS 'The span that it was made from.';
COMMENT ON COLUMN dataset_item_history.created_at IS 'When it was added.';
COMMENT ON COLUMN dataset_item_history.added_in IS 'The first version that holds it.';
COMMENT ON COLUMN dataset_item_history.removed_in IS 'The first version that no longer holds it.';

COMMENT ON VIEW experiments IS 'Runs of a task over one version of a dataset.';
COMMENT ON COLUMN experiments.experiment_id IS 'The experiment''s id.';
COMMENT ON COLUMN experiments.project IS 'Its dataset''s project.';
COMMENT ON COLUMN experiments.name IS 'Its name, which several runs may share.';
COMMENT ON COLUMN experiments.description IS 'What it tries.';
COMMENT ON COLUMN experiments.dataset_id IS 'The dataset.';
COMMENT ON COLUMN experiments.dataset_version IS 'The version that it ran on.';
COMMENT ON COLUMN experiments.item_count IS 'Items in that version.';
COMMENT ON COLUMN experiments.repetitions IS 'How often each item is run.';
COMMENT ON COLUMN experiments.task IS 'The task''s name.';
COMMENT ON COLUMN experiments.evaluators IS 'Each evaluator''s name, version, options and score names.';
COMMENT ON COLUMN experiments.metadata IS 'The user''s own JSON object.';
COMMENT ON COLUMN experiments.tags IS 'A JSON object of texts.';
COMMENT ON COLUMN experiments.git_commit IS 'The commit that was checked out.';
COMMENT ON COLUMN experiments.git_dirty IS 'Whether tracked files had changes.';
COMMENT ON COLUMN experiments.status IS 'pending, running, completed or interrupted.';
COMMENT ON COLUMN experiments.created_at IS 'When it was created.';
COMMENT ON COLUMN experiments.finished_at IS 'When it last ended.';
COMMENT ON COLUMN experiments.dataset_name IS 'The dataset''s name.';
COMMENT ON COLUMN experiments.application_id IS 'The dataset''s application.';
COMMENT ON COLUMN experiments.result_count IS 'Results saved.';
COMMENT ON COLUMN experiments.failed_count IS 'Results whose task failed.';

COMMENT ON VIEW experiment_results IS 'One row for each item and repetition of an experiment. Join `scores` by trace_id.';
COMMENT ON COLUMN experiment_results.experiment_id IS 'The experiment.';
COMMENT ON COLUMN experiment_results.item_id IS 'The item.';
COMMENT ON COLUMN experiment_results.repetition IS 'Which repetition, from 0.';
COMMENT ON COLUMN experiment_results.trace_id IS 'The trace of this run of the item.';
COMMENT ON COLUMN experiment_results.span_id IS 'That trace''s root span.';
COMMENT ON COLUMN experiment_results.status IS 'success, failed, or stopped by a guard.';
COMMENT ON COLUMN experiment_results.output IS 'What the task returned, as JSON; `output ->> ''$''` gives it as text.';
COMMENT ON COLUMN experiment_results.metadata IS 'The metadata of the task''s TaskResult.';
COMMENT ON COLUMN experiment_results.error IS 'Why the task failed.';
COMMENT ON COLUMN experiment_results.stop_reason IS 'Why a guard stopped its stream.';
COMMENT ON COLUMN experiment_results.attempts IS 'Calls of the task, retries included.';
COMMENT ON COLUMN experiment_results.start_time IS 'When the first call began.';
COMMENT ON COLUMN experiment_results.duration_ms IS 'How long the last call took.';
COMMENT ON COLUMN experiment_results.dataset_id IS 'The dataset.';
COMMENT ON COLUMN experiment_results.position IS 'Orders the items.';
COMMENT ON COLUMN experiment_results.inputs IS 'The item''s inputs, as they were then.';
COMMENT ON COLUMN experiment_results.expected_outputs IS 'The item''s expected outputs.';
COMMENT ON COLUMN experiment_results.item_metadata IS 'The item''s metadata.';
COMMENT ON COLUMN experiment_results.extras IS 'The item''s extras.';
