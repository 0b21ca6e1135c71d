"""A gate: one stream's text goes in, and it says how much of it may be shown."""

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING, Any

from otel_evals import attributes as names
from otel_evals.errors import InvalidInput, StreamStopped
from otel_evals.streaming.results import EarlyStopReason

if TYPE_CHECKING:
    from otel_evals.streaming.evaluator import StreamingEvaluator

# The name under which a fault that is no check's is recorded.
GUARD = "guard"


class Gate(ABC):
    """`push` and `finish` return `released`: how many characters from the start may be shown.

    Neither raises for a stop. The caller hands out what is released, and then raises `stopped`.
    """

    def __init__(self, policy: str) -> None:
        self.policy = policy
        self.released = 0
        self.aside_released = 0
        self.stopped: StreamStopped | None = None
        self.ended = False

    @abstractmethod
    def push(self, text: str) -> int: ...

    @abstractmethod
    async def apush(self, text: str) -> int: ...

    @abstractmethod
    def push_aside(self, text: str, ends: bool) -> None:
        """Take reasoning or tool calls' arguments. `aside_released` counts what has passed."""

    @abstractmethod
    async def apush_aside(self, text: str, ends: bool) -> None: ...

    @abstractmethod
    def finish(self) -> int:
        """The stream has ended: check its tail."""

    @abstractmethod
    async def afinish(self) -> int: ...

    @abstractmethod
    def abandon(self) -> None:
        """The reader has left: check and record the tail, and release none of it."""

    @abstractmethod
    async def aabandon(self) -> None: ...

    @property
    @abstractmethod
    def safe_text(self) -> str: ...

    @abstractmethod
    def unreadable(self, detail: str) -> None:
        """An item's text cannot be read, which stops the stream unless it may fail open."""

    def attributes(self) -> dict[str, Any]:
        """What the stream's span says of its guard."""
        said = {names.STREAM_POLICY: self.policy}
        if self.stopped:
            said[names.STREAM_STOP_REASON] = self.stopped.reason.value
        return said

    def _stop(self, reason: EarlyStopReason, detail: str, cause: BaseException | None) -> None:
        self.stopped = StreamStopped(reason, self.safe_text, detail)
        self.stopped.__cause__ = cause


def open_gate(
    guard: "str | StreamingEvaluator",
    *,
    trace_id: int,
    span_id: int,
    start_ns: int,
    private: bool = False,
    fail_open: bool = False,
    input: str | None = None,
) -> Gate:
    """The gate for one stream, whose span has these ids. `input` is the prompt, for judges."""
    from otel_evals.streaming.recording import Recorder

    if isinstance(guard, str) and guard:
        from otel_evals.streaming.remote import RemoteGate

        return RemoteGate(Recorder(trace_id, span_id, start_ns, guard, private), fail_open, input)

    from otel_evals.streaming.evaluator import StreamingEvaluator
    from otel_evals.streaming.local import LocalGate

    if not isinstance(guard, StreamingEvaluator):
        raise InvalidInput(f"A guard is a policy's name or a StreamingEvaluator, not {guard!r}.")
    recorder = Recorder(trace_id, span_id, start_ns, guard.name, private)
    return LocalGate(guard.name, guard.start(True, input, fail_open), recorder)
