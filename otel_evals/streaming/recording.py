"""A guarded stream's chunk spans and scores."""

from collections.abc import Iterable
from itertools import accumulate
from time import time_ns
from typing import Any

from otel_evals.tracing import runtime
from otel_evals.tracing.chunks import Chunk


class Recorder:
    """Gathers tokens until the gate cuts a chunk."""

    def __init__(
        self, trace_id: int, span_id: int, start_ns: int, policy: str, private: bool
    ) -> None:
        self.policy = policy
        self.tokens: list[str] = []
        self._ids = trace_id, span_id
        self._private = private
        self._start_ns = start_ns
        self._index = 0
        self._offset = 0
        self._times_ns: list[int] = []

    def add(self, text: str) -> None:
        self.tokens.append(text)
        self._times_ns.append(time_ns())

    def cut(self, final: bool) -> Chunk:
        start, end = self._start_ns, max(time_ns(), self._start_ns)
        *offsets, size = accumulate(map(len, self.tokens), initial=0)
        times_us = [max(0, at - start) // 1000 for at in self._times_ns]
        chunk = Chunk(
            *self._ids,
            self._index,
            self._offset,
            "".join(self.tokens),
            start,
            end,
            offsets,
            times_us,
            final=final,
            policy=self.policy,
            private=self._private,
        )
        self.tokens, self._times_ns = [], []
        self._index += 1
        self._offset += size
        self._start_ns = end
        return chunk

    def export(self, chunks: Iterable[Chunk], scores: Iterable[dict[str, Any]] = ()) -> None:
        """Hand chunks, and rows of `scores`, to the ordinary exporter."""
        for chunk in chunks:
            runtime.send_chunk(chunk)
        trace_id, span_id = self._ids
        for row in scores:
            runtime.send_score(f"{trace_id:032x}", f"{span_id:016x}", row)
