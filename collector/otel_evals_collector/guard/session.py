"""One stream under one policy, fed with rows of `chunks`: live, after the fact, or in a replay."""

import asyncio
import time
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import TYPE_CHECKING, Any

import orjson

from otel_evals.streaming.asides import Asides
from otel_evals.streaming.engine import Engine
from otel_evals.streaming.outcome import score_rows
from otel_evals.streaming.plan import Plan
from otel_evals_collector.ingest.batch import Row

if TYPE_CHECKING:
    from otel_evals_collector.guard.policies import BuiltPolicy


class Session:
    def __init__(
        self,
        policy: "BuiltPolicy",
        prompt: str | None,
        plan: Plan | None = None,
        by_token: bool = False,
    ) -> None:
        """`plan` takes the place of the policy's own. `by_token` finds the very token of a stop."""
        self.policy = policy
        self.engine = Engine(plan or policy.plan, True, prompt)
        self.asides = Asides(self.engine)
        self.next_index = 0
        self.received_chars = 0
        self.scores: dict[str, float] = {}
        self.last: Row = {}
        self.touched = time.monotonic()
        self.turn = asyncio.Lock()  # held while its chunks are being checked
        self._by_token = by_token or counts_tokens(self.engine.plan)

    def feed(self, row: Row, catching_up: bool = False) -> None:
        """Check the next chunk. When `catching_up`, slow checks wait for a later one."""
        engine = self.engine
        self.next_index = row["chunk_index"] + 1
        self.received_chars += len(row["text"])
        if engine.ended:
            return
        self.last = row
        if self.policy.host:
            self.policy.host.wait_until_ready()
        for text, tokens, at_s in self._pieces(row):
            if engine.add(text, tokens, at_s) and (engine.alarmed or not catching_up):
                self.check(False)
                if engine.ended:
                    return
        self.asides.read(row.get("aside") or "", bool(row.get("aside_ends") or row["is_final"]))
        if engine.stopped or row["is_final"]:
            self.check(not engine.stopped)

    def check(self, final: bool) -> None:
        if result := self.engine.check(final):
            self.scores = result.scores

    def score_rows(self, enforced: bool) -> list[Row]:
        """Their time is the last chunk's, so that a stream sent twice is scored once."""
        subject = {column: self.last[column] for column in ("project", "trace_id", "span_id")}
        subject["created_at"] = self.last["end_time"] or int(time.time() * 1e6)
        return [row | subject for row in score_rows(self.engine, self.policy.name, enforced)]

    def _pieces(self, row: Row) -> Iterator[tuple[str, int, float]]:
        text = row["text"]
        if not text:
            return
        start_s = (row["start_time"] or time.time() * 1e6) / 1e6
        offsets = orjson.loads(row["token_offsets"] or "[]")
        times_us = orjson.loads(row["token_times_us"] or "[]")
        if len(times_us) != len(offsets):
            times_us = [0] * len(offsets)
        if len(offsets) < 2 or not self._by_token or not _cuts_text(offsets, text):
            yield text, len(offsets) or 1, start_s + (times_us[-1] / 1e6 if times_us else 0)
            return
        for (start, end), after_us in zip(pairwise([*offsets, len(text)]), times_us, strict=True):
            yield text[start:end], 1, start_s + after_us / 1e6


def counts_tokens(plan: Plan) -> bool:
    """Whether it matters to the plan how the text is cut."""
    config = plan.config
    conditions = (each for listed in plan.conditions.values() for each in listed)
    return bool(
        not plan.inline
        or config.max_tokens
        or config.total_timeout_ms
        or any(each.consecutive_chunks > 1 for each in conditions)
    )


def _cuts_text(offsets: Sequence[Any], text: str) -> bool:
    """Any client may send offsets, and wrong ones must not leave text unread."""
    return bool(offsets[0] == 0 and offsets[-1] <= len(text) and offsets == sorted(offsets))
