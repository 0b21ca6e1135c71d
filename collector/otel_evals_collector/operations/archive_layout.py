"""What the archive holds."""

from dataclasses import dataclass

from otel_evals_collector.web.pages import review

STREAM_COLUMNS = "token_count, policy, stop_reason, released_chars"
# These are defined over the archived tables just as they are over the database's, in this order.
DERIVED_VIEWS = ("traces", "sessions", "scores", "logs", "chunks", "tokens", "streams")
# A score that a rule, an experiment or the review page gives again replaces the old one. Feedback
# from outside adds up, but one that names a response is stored again once its trace is known.
_SCORE_IDENTITY = f"""
CASE
    WHEN scorer IS NOT NULL OR item_id IS NOT NULL
        OR source = 'human' AND evaluator = '{review.EVALUATOR}'
    THEN json_array(project, trace_id, span_id, session_id, rule, name, source)
    WHEN source <> 'stream' AND json_exists(metadata, 'response_id')
    THEN json_array(metadata, name, value, label, reasoning, epoch_us(created_at))
    ELSE json_array(project, trace_id, session_id, name, seq)
END
"""


@dataclass(frozen=True)
class Relation:
    rows: str  # the rows whose `seq` is in {range}
    time: str  # picks the day
    identity: tuple[str, ...]

    def select(self, after: int, upto: int) -> str:
        rows = self.rows.format(range=f"seq > {after} AND seq <= {upto}")
        return f"SELECT *, {upto}::BIGINT AS archive_version FROM ({rows})"


RELATIONS = {
    "spans": Relation(
        "FROM (FROM spans WHERE {range})"
        f" JOIN (SELECT seq, {STREAM_COLUMNS} FROM stored.spans WHERE {{range}}) USING (seq)",
        "start_time",
        ("trace_id", "span_id"),
    ),
    "traces": Relation(
        "SELECT * EXCLUDE (key) FROM stored.traces WHERE {range}", "start_time", ("trace_id",)
    ),
    "chunks": Relation(
        "SELECT * EXCLUDE (key) FROM stored.chunks WHERE {range}",
        "start_time",
        ("trace_id", "span_id", "chunk_index"),
    ),
    "logs": Relation("SELECT * EXCLUDE (key) FROM stored.logs WHERE {range}", "time", ("digest",)),
    "scores": Relation(
        f"SELECT * EXCLUDE (key), md5({_SCORE_IDENTITY}) AS archive_identity"
        " FROM stored.scores WHERE {range}",
        "created_at",
        ("archive_identity",),
    ),
}
