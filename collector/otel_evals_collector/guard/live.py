"""The streams that are waiting for verdicts."""

import time
from collections import OrderedDict
from typing import TYPE_CHECKING, Any

import orjson
from prometheus_client import Counter, Gauge

from otel_evals.errors import Conflict, InvalidInput, NotFound, TooLarge, Unavailable
from otel_evals.streaming import threads
from otel_evals.streaming.outcome import passed
from otel_evals.suggestions import suggestion
from otel_evals_collector.guard.config import GuardSettings
from otel_evals_collector.guard.saving import Saver
from otel_evals_collector.guard.session import Session
from otel_evals_collector.ingest.batch import Row

if TYPE_CHECKING:
    from otel_evals_collector.guard.policies import BuiltPolicy

OPEN = Gauge("otel_evals_guard_open_streams", "Streams that are being guarded")
ENDED = Counter("otel_evals_guard_streams", "Guarded streams that have ended", ["outcome"])

# The built-in detectors read this much in about a millisecond. More goes to a thread.
QUICK_CHARS = 1500
REMEMBERED_ENDS = 10_000

Key = tuple[str, str]
Verdict = dict[str, Any]


class _Open(Session):
    def __init__(self, policy: "BuiltPolicy", prompt: str | None) -> None:
        super().__init__(policy, prompt)
        self.digests: list[int] = []  # of each chunk's text


class Live:
    def __init__(self, saver: Saver) -> None:
        self.policies: dict[str, BuiltPolicy] = {}
        self.settings = GuardSettings()
        self._saver = saver
        self._open: dict[Key, _Open] = {}
        # The last request's digest and its verdict, for a client that did not hear it.
        self._ended: OrderedDict[Key, tuple[int, Verdict]] = OrderedDict()
        OPEN.set_function(lambda: len(self._open))

    def policy(self, name: str | None) -> "BuiltPolicy":
        if name is None:
            raise InvalidInput("The first chunk must name a policy in otel_evals.chunk.policy.")
        if name not in self.policies:
            hint = suggestion(name, self.policies) or " The collector's config has no `policies:`."
            raise NotFound(f"No policy is named {name[:200]!r}.{hint}")
        return self.policies[name]

    def is_quick(self, rows: list[Row]) -> bool:
        """Whether these chunks are checked without leaving the event loop."""
        stream = self._open.get((rows[0]["trace_id"], rows[0]["span_id"]))
        policy = stream.policy if stream else self.policies.get(rows[0]["policy"])
        return (not policy or policy.quick) and sum(map(_size, rows)) < QUICK_CHARS

    async def verdict(self, rows: list[Row]) -> Verdict:
        """The verdict after these chunks of one stream, which are in order."""
        key = rows[0]["trace_id"], rows[0]["span_id"]
        if key not in self._open and (known := self._verdict_after_end(key, rows)):
            return known
        stream = self._open.get(key) or self._start(key, rows[0])
        async with stream.turn:
            if self._open.get(key) is not stream:  # it ended while this request waited
                return await self.verdict(rows)
            new = self._new_rows(stream, rows)
            if self.is_quick(rows):
                _feed(stream, new)
            else:
                await threads.run(_feed, stream, new)
            stream.touched = time.monotonic()
            verdict = _verdict(stream)
            if not stream.engine.ended:
                self._saver.add(new)
                return verdict
            self._saver.add(new, stream.score_rows(enforced=True))
            ENDED.labels(_outcome(stream)).inc()
            try:
                verdict["stored"] = await self._saver.save_promptly()
            finally:
                del self._open[key]
                self._ended[key] = _digest(rows), verdict
                if len(self._ended) > REMEMBERED_ENDS:
                    self._ended.popitem(last=False)
            return verdict

    async def expire(self) -> None:
        """Forget silent streams. One whose tail fails a check has that recorded."""
        oldest = time.monotonic() - self.settings.idle_timeout.total_seconds()
        idle = [k for k, s in self._open.items() if s.touched < oldest and not s.turn.locked()]
        for stream in [self._open.pop(key) for key in idle]:
            ENDED.labels("expired").inc()
            if stream.last:
                await threads.run(stream.check, True)
                if not passed(stream.engine):
                    self._saver.add([], stream.score_rows(enforced=False))

    def _verdict_after_end(self, key: Key, rows: list[Row]) -> Verdict | None:
        if key not in self._ended:
            return None
        digest, verdict = self._ended[key]
        goes_on = rows[0]["chunk_index"] > 0 and verdict["stop_reason"]
        return verdict if goes_on or digest == _digest(rows) else None

    def _start(self, key: Key, first: Row) -> _Open:
        if first["chunk_index"] != 0:
            raise Conflict("The collector does not have this stream. Send it again from chunk 0.")
        policy = self.policy(first["policy"])
        if len(self._open) >= (limit := self.settings.max_open_streams):
            raise Unavailable(f"{limit} streams are open, the limit of guard.max_open_streams.")
        self._ended.pop(key, None)
        self._open[key] = stream = _Open(policy, first.get("input"))
        return stream

    def _new_rows(self, stream: _Open, rows: list[Row]) -> list[Row]:
        new: list[Row] = []
        length = stream.received_chars
        for row in rows:
            index, expected = row["chunk_index"], stream.next_index + len(new)
            if index < stream.next_index:
                if stream.digests[index] != hash(row["text"]):
                    raise InvalidInput(f"Chunk {index} came before with other text.")
                continue
            if index != expected:
                raise Conflict(f"Chunk {expected} is missing. Send the stream again from chunk 0.")
            if row["char_offset"] not in (None, length):
                raise InvalidInput(
                    f"Chunk {index} has the offset {row['char_offset']}, but {length} code points"
                    " came before it."
                )
            row["char_offset"] = length
            length += len(row["text"])
            new.append(row)
        asides = stream.asides.length + sum(len(row["aside"] or "") for row in new)
        if length + asides > (limit := self.settings.max_stream_chars):
            raise TooLarge(f"The stream is over guard.max_stream_chars, which is {limit:,}.")
        return new


def _feed(stream: _Open, rows: list[Row]) -> None:
    """Check the rows, and enter in each its verdict."""
    engine = stream.engine
    for row in rows:
        stream.feed(row, catching_up=row is not rows[-1] and not engine.plan.inline)
        stream.digests.append(hash(row["text"]))
        row["policy"] = stream.policy.name
        row["scores"] = orjson.dumps(stream.scores).decode() if stream.scores else None
        row["released_chars"] = engine.released
        row["stop_reason"] = engine.stop.reason.value if engine.stop and engine.stopped else None


def _verdict(stream: Session) -> Verdict:
    engine = stream.engine
    config, stop = engine.plan.config, engine.stop
    return {
        "released": engine.released,
        "aside_released": stream.asides.released,
        "stop_reason": stop.reason if stop and engine.stopped else None,
        "would_stop_reason": stop.reason if stop and not engine.stopped else None,
        "detail": stop and stop.detail,
        "scores": stream.scores,
        "done": engine.ended,
        "stored": False,
        "fail_open": not config.enable_early_stop,
    }


def _outcome(stream: Session) -> str:
    if stream.engine.stop is None:
        return "passed"
    return "stopped" if stream.engine.stopped else "would_have_stopped"


def _size(row: Row) -> int:
    return len(row["text"]) + len(row["aside"] or "")


def _digest(rows: list[Row]) -> int:
    return hash(tuple((row["chunk_index"], row["text"], row["policy"]) for row in rows))
