"""What remains to be scored, as ranges of `seq`.

Each evaluator of a rule owns an open range that follows new rows. A backfill, and rows that must
be tried again, are closed ranges. A range moves only in the transaction that writes its scores.
"""

import secrets
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import astuple, dataclass, field, replace

from duckdb import DuckDBPyConnection

LaneKey = tuple[str, str]  # a rule's name, and "TARGET:SCORE NAME"


def new_id() -> str:
    return secrets.token_hex(8)


@dataclass(frozen=True)
class Range:
    """Rows with `done < seq <= last`, or only those of them in `seqs`."""

    id: str = field(default_factory=new_id)
    rule: str = ""
    scorer: str = ""
    rootless: bool = False  # traces with no root wait longer, so they have ranges of their own
    done: int = 0
    last: int | None = None
    seqs: tuple[int, ...] | None = None
    backfill_id: str | None = None
    strikes: int = 0  # how often the provider failed these rows while it served others

    @property
    def lane(self) -> LaneKey:
        return self.rule, self.scorer

    @property
    def position(self) -> tuple[object, ...]:
        """Equal for ranges of one rule that hold the same rows."""
        return self.rootless, self.done, self.last, self.seqs, self.backfill_id

    def only(self, seqs: Sequence[int], strikes: int) -> "Range":
        """A new range of just these rows, which are in order."""
        return replace(
            self, id=new_id(), done=seqs[0] - 1, last=seqs[-1], seqs=tuple(seqs), strikes=strikes
        )


def load(con: DuckDBPyConnection) -> list[Range]:
    rows = con.execute("FROM stored.scoring_ranges").fetchall()
    return [
        Range(name, rule, scorer, rootless, done, last, seqs and tuple(seqs), backfill, strikes)
        for name, rule, scorer, rootless, done, last, seqs, backfill, strikes in rows
    ]


def add(con: DuckDBPyConnection, ranges: Iterable[Range]) -> None:
    for each in ranges:
        # As text, since DuckDB converts a Python list one slow item at a time.
        values = [str(list(v)) if isinstance(v, tuple) else v for v in astuple(each)]
        con.execute("INSERT INTO stored.scoring_ranges VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)", values)


def advance(con: DuckDBPyConnection, moves: Iterable[tuple[Range, int]]) -> None:
    """Move each range to a `seq`. One that reaches its end goes."""
    ids = defaultdict(list)
    for each, reached in moves:
        ids[None if each.last is not None and reached >= each.last else reached].append(each.id)
    for done, moved in ids.items():
        change = f"UPDATE stored.scoring_ranges SET done = {done}"
        listed = ", ".join(map(repr, moved))
        con.execute(
            f"{'DELETE FROM stored.scoring_ranges' if done is None else change}"
            f" WHERE id IN ({listed})"
        )


def reconcile(con: DuckDBPyConnection, lanes: Collection[LaneKey], newest: int) -> None:
    """Give each configured evaluator its open ranges, and close those of the ones that have gone.

    A new evaluator starts at `newest`, unless it has taken another's place in the same rule: then
    it takes over that one's work. What a removed one had left is kept, in case it comes back.
    """
    following = dict.fromkeys(each.lane for each in load(con) if each.last is None)
    gone = [lane for lane in following if lane not in lanes]
    for rule, scorer in (lane for lane in lanes if lane not in following):
        target = scorer.partition(":")[0]
        if former := next((g for g in gone if g[0] == rule and g[1].startswith(target)), None):
            gone.remove(former)
            con.execute(
                "UPDATE stored.scoring_ranges SET scorer = ? WHERE rule = ? AND scorer = ?",
                [scorer, *former],
            )
        else:
            tracks = (False, True) if target == "trace" else (False,)
            add(con, (Range(rule=rule, scorer=scorer, rootless=t, done=newest) for t in tracks))
    for lane in gone:
        theirs = "WHERE rule = $2 AND scorer = $3"
        con.execute(
            f"DELETE FROM stored.scoring_ranges {theirs}"
            " AND (done >= $1 OR backfill_id IS NOT NULL)",
            [newest, *lane],
        )
        con.execute(
            f"UPDATE stored.scoring_ranges SET last = $1 {theirs} AND last IS NULL", [newest, *lane]
        )
