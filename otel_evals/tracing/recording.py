"""What is recorded of a stream: its text, usage and each token's time."""

from __future__ import annotations

from itertools import accumulate
from time import time_ns
from typing import Any
from weakref import WeakSet

import orjson

from otel_evals import attributes as names
from otel_evals.tracing import runtime
from otel_evals.tracing.capture import Beginning, to_json
from otel_evals.tracing.chunks import Chunk
from otel_evals.tracing.observation import Observation
from otel_evals.tracing.pump import Holdback
from otel_evals.tracing.shapes import Reader, TextHook

CHUNK_TOKENS = 1024
CHUNK_NS = 2 * 10**9
# Text is kept this far past the limit, so that the cut is marked and a mask sees what it splits.
_SPARE_CHARS = 2000

unfinished: WeakSet[Recording] = WeakSet()


class Recording(Reader):
    """A reader that records what it reads, and ends the stream's span.

    A guard's gate sends the chunks of its stream itself, with its verdicts on them.
    """

    def __init__(self, observation: Observation, text: TextHook | None, start_ns: int) -> None:
        super().__init__(text)
        self.observation = observation
        self.holdback: Holdback | None = None
        self.is_read = self.is_dropped = False
        self._start_ns = self._chunk_start_ns = start_ns
        self._chunk_due_ns = start_ns + CHUNK_NS
        self._first_ns: int | None = None
        self._tokens: list[str] = []
        self._times_ns: list[int] = []
        self._token_count = self._chunk_count = self._chars = 0
        self._room = observation.max_chars + _SPARE_CHARS
        self._output: list[str | list[Any]] = []  # texts, and each other item in a list of one
        unfinished.add(self)

    def read(self, item: Any) -> str | None:
        text = item if type(item) is str and not self.has_hook else super().read(item)
        if text:
            self._tokens.append(text)
            self._times_ns.append(now_ns := time_ns())
            if now_ns > self._chunk_due_ns or len(self._tokens) >= CHUNK_TOKENS:
                self._cut_chunk(final=False)
        elif text is None and self._room > 0 and self.observation.captures:
            self._cut_chunk(final=False)
            frozen = to_json(item, self._room)  # the app may change it once it has it
            self._room -= len(frozen)
            self._output.append([orjson.loads(frozen)])
        return text

    def _cut_chunk(self, *, final: bool) -> None:
        tokens, times_ns = self._tokens, self._times_ns
        if not (tokens or (final and self._token_count)):
            return
        self._tokens, self._times_ns = [], []
        text = "".join(tokens)
        start_ns, end_ns = self._chunk_start_ns, time_ns()
        self._first_ns = self._first_ns or times_ns[0]
        kept = text[: max(self._room, 0)]
        if self.holdback is None and self.observation.is_recording and (kept or final):
            ids = self.observation.span.get_span_context()
            private = self.observation.is_private
            chunk = Chunk(
                ids.trace_id,
                ids.span_id,
                index=self._chunk_count,
                offset=self._chars,
                text="" if private else kept,
                start_ns=start_ns,
                end_ns=end_ns,
                token_offsets=list(accumulate(map(len, tokens), initial=0))[:-1],
                token_times_us=[(at_ns - start_ns) // 1000 for at_ns in times_ns],
                final=final,
                private=private,
            )
            runtime.send_chunk(chunk)
            self._chunk_count += 1
        if kept:
            self._output.append(kept)
        self._room -= len(text)
        self._chars += len(text)
        self._token_count += len(tokens)
        self._chunk_start_ns, self._chunk_due_ns = end_ns, end_ns + CHUNK_NS

    def end(self, error: BaseException | None = None) -> None:
        if self not in unfinished:
            return
        unfinished.discard(self)
        observation, holdback = self.observation, self.holdback
        if holdback and holdback.closes():
            holdback.gate.abandon()
        self._cut_chunk(final=True)
        found = self.attributes()
        if self._token_count or not self._output:
            found[names.STREAM_TOKEN_COUNT] = self._token_count
        if self._first_ns:
            found[names.STREAM_TTFT_MS] = (self._first_ns - self._start_ns) / 1e6
        if holdback:
            found |= holdback.gate.attributes()
            found[names.STREAM_TOKEN_COUNT] = self._token_count
            found[names.STREAM_RELEASED_CHARS] = holdback.shown_chars
            if observation.item and holdback.gate.stopped:
                observation.item.stopped = holdback.gate.stopped
        output = holdback.shown_text if holdback else self._whole_output()
        observation.infer(found, output=output, tool_calls=self.tool_calls() or None)
        # A caller that leaves and a guard that stops are no failures of the stream.
        if isinstance(error, Exception) and not (holdback and error is holdback.gate.stopped):
            observation.fail(error)
        observation.end()

    def drop(self) -> None:
        """The caller has let go of a returned stream. One never read runs no `finally`."""
        self.is_dropped = True
        if not self.is_read:
            self.end()

    def _whole_output(self) -> object:
        if all(isinstance(part, str) for part in self._output):
            return Beginning("".join(map(str, self._output)), self._chars)
        return [part if isinstance(part, str) else part[0] for part in self._output]
