"""What the archive holds."""

from dataclasses import dataclass

STREAM_COLUMNS = "token_count, policy, stop_reason, released_chars"
# These are defined over the archived tables just as they are over the database's, in this order.
DERIVED_VIEWS = ("traces", "sessions", "scores", "logs", "chunks", "tokens", "streams")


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
    # A score that is worked out again replaces the old one. Feedback from outside adds up.
    "scores": Relation(
        "SELECT * EXCLUDE (key), CASE WHEN key IS NOT NULL THEN created_at END AS archive_identity"
        " FROM stored.scores WHERE {range}",
        "created_at",
        ("trace_id", "span_id", "session_id", "rule", "name", "source", "archive_identity"),
    ),
}
