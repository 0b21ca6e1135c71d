-- `span_id` is the stream's own span throughout. Offsets count code points from its start.
CREATE VIEW chunks AS
SELECT project, trace_id, span_id, chunk_index, char_offset, text, start_time, end_time,
    json_array_length(token_offsets)::BIGINT AS token_count,
    is_final, policy, scores, released_chars, stop_reason
FROM stored.chunks;

CREATE VIEW tokens AS
WITH listed AS (
    SELECT *, try_cast(token_offsets AS BIGINT[]) AS offsets
    FROM stored.chunks
), spread AS (
    SELECT project, trace_id, span_id, chunk_index, char_offset, text, start_time,
        unnest(offsets) AS first,
        unnest(offsets[2:]) AS next,
        unnest(try_cast(token_times_us AS BIGINT[])) AS after_us
    FROM listed
)
SELECT project, trace_id, span_id, chunk_index,
    row_number() OVER (
        PARTITION BY trace_id, span_id ORDER BY chunk_index, first, next NULLS LAST
    ) - 1 AS token_index,
    char_offset + first AS char_offset,
    text[first + 1 : coalesce(next, length(text))] AS text,
    start_time + to_microseconds(after_us) AS time
FROM spread
WHERE first IS NOT NULL;

-- A stream shows once its span or any chunk has come. The score that stopped it, or would have,
-- carries that as its label.
CREATE VIEW streams AS
WITH calls AS (
    SELECT project, trace_id, span_id, name, model, start_time, duration_ms, token_count, ttft_ms,
        policy, stop_reason, released_chars
    FROM stored.spans
    WHERE token_count IS NOT NULL
), pieces AS (
    SELECT trace_id, span_id,
        any_value(project) AS project,
        min(start_time) AS start_time,
        (epoch_us(max(end_time)) - epoch_us(min(start_time))) / 1000 AS duration_ms,
        count(*) AS chunk_count,
        sum(json_array_length(token_offsets))::BIGINT AS token_count,
        max(char_offset + length(text)) AS char_count,
        max(policy) AS policy,
        max(stop_reason) AS stop_reason,
        max(released_chars) AS released_chars
    FROM stored.chunks
    GROUP BY trace_id, span_id
), stops AS (
    SELECT trace_id, span_id,
        bool_or(label = 'would_have_stopped') AS would_have_stopped,
        arg_min(
            {
                'policy': rule, 'check': name, 'detail': reasoning,
                'reason': metadata ->> 'stop_reason',
                'offset': try_cast(metadata ->> 'stop_offset' AS BIGINT)
            },
            concat(label, rule)
        ) AS stop
    FROM stored.scores
    WHERE source = 'stream' AND label IN ('stopped', 'would_have_stopped')
    GROUP BY trace_id, span_id
)
SELECT
    coalesce(calls.project, pieces.project) AS project,
    trace_id,
    span_id,
    name,
    model,
    coalesce(calls.start_time, pieces.start_time) AS start_time,
    coalesce(calls.duration_ms, pieces.duration_ms) AS duration_ms,
    coalesce(calls.token_count, pieces.token_count) AS token_count,
    ttft_ms,
    coalesce(chunk_count, 0) AS chunk_count,
    char_count,
    coalesce(calls.policy, pieces.policy, stop.policy) AS policy,
    coalesce(calls.stop_reason, pieces.stop_reason) IS NOT NULL AS stopped,
    coalesce(would_have_stopped, false) AS would_have_stopped,
    coalesce(calls.stop_reason, pieces.stop_reason, stop.reason) AS stop_reason,
    stop.check AS stop_check,
    stop.offset AS stop_offset,
    stop.detail AS stop_detail,
    coalesce(calls.released_chars, pieces.released_chars) AS released_chars
FROM calls
FULL JOIN pieces USING (trace_id, span_id)
LEFT JOIN stops USING (trace_id, span_id);
