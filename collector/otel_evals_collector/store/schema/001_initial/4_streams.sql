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
-- carries that as its label. A filter on the ids passes through a union, as it does not through a
-- full join.
CREATE VIEW streams AS
WITH parts AS (
    SELECT trace_id, span_id, project, start_time, policy, stop_reason, name, model, ttft_ms,
        duration_ms AS call_ms, token_count AS call_tokens, released_chars AS call_released
    FROM stored.spans
    WHERE token_count IS NOT NULL
    UNION ALL BY NAME
    SELECT trace_id, span_id,
        any_value(project) AS project,
        min(start_time) AS start_time,
        max(policy) AS policy,
        max(stop_reason) AS stop_reason,
        (epoch_us(max(end_time)) - epoch_us(min(start_time))) / 1000 AS duration_ms,
        count(*) AS chunk_count,
        sum(json_array_length(token_offsets))::BIGINT AS token_count,
        max(char_offset + length(text)) AS char_count,
        max(released_chars) AS released_chars
    FROM stored.chunks
    GROUP BY trace_id, span_id
), joined AS (
    SELECT trace_id, span_id,
        max(project) AS project,
        max(name) AS name,
        max(model) AS model,
        min(start_time) AS start_time,
        coalesce(max(call_ms), max(duration_ms)) AS duration_ms,
        coalesce(max(call_tokens), max(token_count)) AS token_count,
        max(ttft_ms) AS ttft_ms,
        coalesce(max(chunk_count), 0) AS chunk_count,
        max(char_count) AS char_count,
        max(policy) AS policy,
        max(stop_reason) AS stop_reason,
        coalesce(max(call_released), max(released_chars)) AS released_chars
    FROM parts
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
SELECT project, trace_id, span_id, name, model, start_time, duration_ms, token_count, ttft_ms,
    chunk_count, char_count,
    coalesce(joined.policy, stop.policy) AS policy,
    joined.stop_reason IS NOT NULL AS stopped,
    coalesce(would_have_stopped, false) AS would_have_stopped,
    coalesce(joined.stop_reason, stop.reason) AS stop_reason,
    stop.check AS stop_check,
    stop.offset AS stop_offset,
    stop.detail AS stop_detail,
    released_chars
FROM joined
LEFT JOIN stops USING (trace_id, span_id);

COMMENT ON VIEW chunks IS 'One row a piece of a stream, as it was sent.';
COMMENT ON COLUMN chunks.project IS 'The project of the stream.';
COMMENT ON COLUMN chunks.trace_id IS 'The stream''s trace.';
COMMENT ON COLUMN chunks.span_id IS 'The stream''s own span.';
COMMENT ON COLUMN chunks.chunk_index IS 'Its place in the stream, from 0.';
COMMENT ON COLUMN chunks.char_offset IS 'The code points that came before it.';
COMMENT ON COLUMN chunks.text IS 'Its text, also where a guard held it back. NULL if content capture was off.';
COMMENT ON COLUMN chunks.start_time IS 'When the chunk began.';
COMMENT ON COLUMN chunks.end_time IS 'When it was sent.';
COMMENT ON COLUMN chunks.token_count IS 'The items of the stream that it holds.';
COMMENT ON COLUMN chunks.is_final IS 'Whether the stream ended with it.';
COMMENT ON COLUMN chunks.policy IS 'The policy that it was sent for.';
COMMENT ON COLUMN chunks.scores IS 'Each check''s latest score, by name. NULL if no guard checked it.';
COMMENT ON COLUMN chunks.released_chars IS 'How much of the stream could be shown once it was checked.';
COMMENT ON COLUMN chunks.stop_reason IS 'Set on the chunk at which a guard stopped the stream.';

COMMENT ON VIEW tokens IS 'One row an item of a stream that had text.';
COMMENT ON COLUMN tokens.project IS 'The project of the stream.';
COMMENT ON COLUMN tokens.trace_id IS 'The stream''s trace.';
COMMENT ON COLUMN tokens.span_id IS 'The stream''s own span.';
COMMENT ON COLUMN tokens.chunk_index IS 'The chunk that holds it.';
COMMENT ON COLUMN tokens.token_index IS 'Its place in the stream, from 0.';
COMMENT ON COLUMN tokens.char_offset IS 'The code points that came before it.';
COMMENT ON COLUMN tokens.text IS 'Its text.';
COMMENT ON COLUMN tokens.time IS 'When it came from the model.';

COMMENT ON VIEW streams IS 'One row a stream, with what its guard did.';
COMMENT ON COLUMN streams.project IS 'The project of the stream.';
COMMENT ON COLUMN streams.trace_id IS 'The stream''s trace.';
COMMENT ON COLUMN streams.span_id IS 'The stream''s own span.';
COMMENT ON COLUMN streams.name IS 'The span''s name. NULL until the span has arrived.';
COMMENT ON COLUMN streams.model IS 'The model, where the span names one.';
COMMENT ON COLUMN streams.start_time IS 'When the stream was asked for.';
COMMENT ON COLUMN streams.duration_ms IS 'From the start to the end or the stop.';
COMMENT ON COLUMN streams.token_count IS 'The items that had text.';
COMMENT ON COLUMN streams.ttft_ms IS 'From the start to the first token.';
COMMENT ON COLUMN streams.chunk_count IS 'Its rows in chunks.';
COMMENT ON COLUMN streams.char_count IS 'The code points that the model gave, shown or not.';
COMMENT ON COLUMN streams.policy IS 'The policy that guarded it, or that would have stopped it.';
COMMENT ON COLUMN streams.stopped IS 'Whether a guard stopped it.';
COMMENT ON COLUMN streams.would_have_stopped IS 'Whether a policy that only observed it would have stopped it.';
COMMENT ON COLUMN streams.stop_reason IS 'Why it stopped or would have: toxicity, safety, pii, jailbreak, threshold, custom, max_tokens, max_chars, timeout or error.';
COMMENT ON COLUMN streams.stop_check IS 'The check or limit behind the stop.';
COMMENT ON COLUMN streams.stop_offset IS 'The code point at which the offending text begins.';
COMMENT ON COLUMN streams.stop_detail IS 'The cause in words, which quote none of the text.';
COMMENT ON COLUMN streams.released_chars IS 'The code points that the reader was given. NULL if it had no guard.';
