"""How often a stream is checked, and the limits on it."""

from collections.abc import Callable
from dataclasses import dataclass

from otel_evals.errors import InvalidInput
from otel_evals.options import count, number
from otel_evals.streaming.results import ChunkResult, EarlyStopReason


class Unchosen(int):
    """A default, told apart from the same number given on purpose."""


DEFAULT_TOTAL_TIMEOUT_MS = Unchosen(60_000)


@dataclass
class StreamingConfig:
    """Sizes are in characters.

    A chunk ends once it has `min_chunk_size` characters and either `eval_interval_ms` has passed,
    a sentence has ended, or it has reached `max_chunk_size`. `total_timeout_ms` runs from the
    first token; under a guard, which must not cut a long answer unasked, only if it is given.
    With `enable_early_stop=False` the stream is only observed: nothing stops it or is held back.
    With `fail_open=True` it goes on when a check crashes or times out.
    """

    min_chunk_size: int = 1
    max_chunk_size: int = 100
    eval_interval_ms: float = 100
    max_tokens: int | None = None
    max_chars: int | None = None
    chunk_timeout_ms: float = 5000
    total_timeout_ms: float | None = DEFAULT_TOTAL_TIMEOUT_MS
    enable_early_stop: bool = True
    stop_on_first_failure: bool = False
    eval_every_n_chunks: int = 1
    eval_on_sentence_end: bool = True
    on_chunk_callback: Callable[[ChunkResult], object] | None = None
    on_stop_callback: Callable[[EarlyStopReason, str], object] | None = None
    fail_open: bool = False

    def __post_init__(self) -> None:
        self.min_chunk_size = count("min_chunk_size", self.min_chunk_size)
        self.max_chunk_size = count("max_chunk_size", self.max_chunk_size, 1)
        self.eval_every_n_chunks = count("eval_every_n_chunks", self.eval_every_n_chunks, 1)
        self.eval_interval_ms = number("eval_interval_ms", self.eval_interval_ms)
        self.chunk_timeout_ms = number("chunk_timeout_ms", self.chunk_timeout_ms, 1)
        for name in ("max_tokens", "max_chars", "total_timeout_ms"):
            if not isinstance(getattr(self, name), Unchosen | None):
                setattr(self, name, count(name, getattr(self, name), 1))
        for name in ("on_chunk_callback", "on_stop_callback"):
            if getattr(self, name) is not None and not callable(getattr(self, name)):
                raise InvalidInput(f"{name} must be a function, not {getattr(self, name)!r}.")
