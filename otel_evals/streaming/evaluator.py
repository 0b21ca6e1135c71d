"""`StreamingEvaluator`: checks, conditions and limits, and the ways to apply them to a stream."""

from collections.abc import AsyncGenerator, AsyncIterable, Callable, Generator, Iterable
from contextlib import suppress
from dataclasses import replace
from typing import Any, Self

from otel_evals.errors import InvalidInput, StreamStopped
from otel_evals.streaming import scorers
from otel_evals.streaming.checks import Check, check_of
from otel_evals.streaming.config import StreamingConfig, Unchosen
from otel_evals.streaming.engine import Engine, ends_sentence
from otel_evals.streaming.gate import GUARD
from otel_evals.streaming.local import LocalGate
from otel_evals.streaming.outcome import result_of
from otel_evals.streaming.plan import Plan
from otel_evals.streaming.policy import EarlyStopCondition, EarlyStopPolicy
from otel_evals.streaming.rereading import Every
from otel_evals.streaming.results import (
    ChunkResult,
    EarlyStopReason,
    StreamingEvalResult,
    StreamingState,
)
from otel_evals.tracing.shapes import Reader

TextOf = Callable[[Any], str | None]


class StreamingEvaluator:
    """Checks a model's text as it streams.

        guard = StreamingEvaluator.for_safety()
        for text in guard.stream(tokens):  # only text that has passed; a stop raises StreamStopped
            print(text, end="")

    `stream`, `evaluate_stream`, their async twins and `@observe(guard=...)` give each stream its
    own state, so threads and tasks may share one evaluator. `process_token` and `process_chunk`
    follow one stream at a time, and hold nothing back. `name` is the policy's name in `streams`.
    """

    def __init__(
        self,
        config: StreamingConfig | None = None,
        policy: EarlyStopPolicy | None = None,
        name: str = "in-process",
    ) -> None:
        self.config = config or StreamingConfig()
        self.policy = policy or EarlyStopPolicy.default()
        self.name = name
        self._checks: dict[str, Check] = {}
        self._manual: Engine | None = None  # the stream that `process_token` is following
        self._latest: Engine | None = None

    @classmethod
    def with_defaults(cls) -> Self:
        """Checks toxicity, and stops above 0.7."""
        return cls().add_eval("toxicity", scorers.toxicity_scorer)

    @classmethod
    def for_safety(cls, toxicity_threshold: float = 0.5, safety_threshold: float = 0.5) -> Self:
        """Checks toxicity, PII and jailbreak. `safety_threshold` is for the last two."""
        policy = EarlyStopPolicy().add_risk_stops(safety_threshold)
        policy.add_risk_stops(toxicity_threshold, [EarlyStopReason.TOXICITY])
        return (
            cls(policy=policy)
            .add_eval("toxicity", scorers.toxicity_scorer, toxicity_threshold)
            .add_eval("pii", scorers.pii_scorer, safety_threshold)
            .add_eval("jailbreak", scorers.jailbreak_scorer, safety_threshold)
        )

    @classmethod
    def for_quality(cls, min_chunk_size: int = 50, eval_interval_ms: float = 500) -> Self:
        """Checks coherence, quality and repetition, and stops when quality stays below 0.3."""
        config = StreamingConfig(min_chunk_size, max(200, min_chunk_size), eval_interval_ms)
        policy = EarlyStopPolicy.default().add_quality_stop()
        reason = EarlyStopReason.THRESHOLD
        for condition in (
            EarlyStopCondition("coherence_stop", "coherence", 0.3, "below", 3, reason=reason),
            EarlyStopCondition("repetition_stop", "repetition", 0.8, "above", 2, reason=reason),
        ):
            policy.conditions[condition.name] = condition
        return (
            cls(config, policy)
            .add_eval("coherence", scorers.coherence_scorer)
            .add_eval("quality", scorers.quality_scorer)
            .add_eval("repetition", scorers.repetition_scorer)
        )

    def add_eval(
        self,
        name: str,
        eval_fn: Any,
        threshold: float | None = None,
        weight: float = 1.0,
        pass_above: bool | None = None,
        *,
        every: Every | None = None,
        hold_back: int | None = None,
    ) -> Self:
        """Add a check, or replace the one of this name.

        `eval_fn` is a `(chunk_text, cumulative_text)` function, or any evaluator or judge. A score
        passes from `threshold` (0.7) up, or with `pass_above=False` down; built-in scorers and
        evaluators bring their own defaults for both. `every` says when it runs: at each `chunk`,
        each `sentence` (a judge's default) or the `end`. `hold_back` is how many of the characters
        that it has passed a guard still holds, in place of the unfinished sentence.
        """
        self._require_no_stream()
        self._checks[name] = check_of(
            name, eval_fn, threshold, weight, pass_above, every, hold_back
        )
        return self

    def set_policy(self, policy: EarlyStopPolicy) -> Self:
        self._require_no_stream()
        self.policy = policy
        return self

    def start(self, guarded: bool, input: str | None = None, fail_open: bool = False) -> Engine:
        """Fresh state for one stream, under the checks and settings as they now stand."""
        config = replace(self.config, fail_open=True) if fail_open else self.config
        if guarded and isinstance(config.total_timeout_ms, Unchosen):
            config = replace(config, total_timeout_ms=None)
        return Engine(Plan(self._checks.values(), self.policy, config), guarded, input)

    def stream(
        self,
        tokens: Iterable[Any],
        *,
        text: TextOf | None = None,
        stop_message: str | None = None,
        input: str | None = None,
    ) -> Generator[Any, None, None]:
        """The items of `tokens`, each once its text has passed.

        A stop closes `tokens` and raises `StreamStopped`, or yields `stop_message` and ends. `text`
        reads an item of a shape that is not known, and `input` is the prompt, for judges.
        """
        from otel_evals.tracing import pump

        return pump.guarded(tokens, self._gate(True, input), text=text, stop_message=stop_message)

    def astream(
        self,
        tokens: AsyncIterable[Any],
        *,
        text: TextOf | None = None,
        stop_message: str | None = None,
        input: str | None = None,
    ) -> AsyncGenerator[Any, None]:
        """As `stream`, for `async for`."""
        from otel_evals.tracing import pump

        return pump.aguarded(tokens, self._gate(True, input), text=text, stop_message=stop_message)

    stream_async = astream

    def evaluate_stream(
        self, stream: Iterable[Any], *, text: TextOf | None = None, input: str | None = None
    ) -> StreamingEvalResult:
        """Check a whole stream. A stop closes it."""
        from otel_evals.tracing import pump

        gate = self._gate(False, input)
        with suppress(StreamStopped):
            for _ in pump.guarded(stream, gate, text=text):
                pass
        return result_of(gate.engine)

    async def evaluate_stream_async(
        self, stream: AsyncIterable[Any], *, text: TextOf | None = None, input: str | None = None
    ) -> StreamingEvalResult:
        from otel_evals.tracing import pump

        gate = self._gate(False, input)
        with suppress(StreamStopped):
            async for _ in pump.aguarded(stream, gate, text=text):
                pass
        return result_of(gate.engine)

    def process_token(self, token: Any) -> ChunkResult | None:
        """Take the next token, and give a result if it ended a chunk or the stream has stopped."""
        engine = self._manual or self._begin()
        if engine.stopped:
            return engine.chunks[-1]
        text = token if type(token) is str else self._text_of(token, engine)
        if engine.add(text) if text else engine.stopped:
            return engine.check(False, not text[-1:].isalpha() and bool(ends_sentence(text)))
        return None

    async def process_token_async(self, token: Any) -> ChunkResult | None:
        engine = self._manual or self._begin()
        if engine.stopped:
            return engine.chunks[-1]
        text = self._text_of(token, engine)
        if engine.add(text) if text else engine.stopped:
            return await engine.acheck(False, bool(ends_sentence(text)))
        return None

    def process_chunk(self, chunk: Any) -> ChunkResult:
        """Take a larger piece of text, and check it now."""
        engine = self._manual or self._begin()
        if not engine.stopped:
            engine.add(self._text_of(chunk, engine))
            engine.check(peek=True)
        return engine.chunks[-1]

    def finalize(self) -> StreamingEvalResult:
        """Check the tail, and give the result of the latest stream. A next token starts anew."""
        engine = self._latest or self._begin()
        if engine is self._manual and not engine.ended:
            engine.check(final=True)
        self._manual = None
        return result_of(engine)

    def reset(self) -> None:
        """Forget the stream so far. The checks and settings stay."""
        self._manual = self._latest = None

    @property
    def state(self) -> StreamingState:
        if self._latest is None:
            return StreamingState.IDLE
        if self._latest.stopped:
            return StreamingState.STOPPED
        return StreamingState.COMPLETED if self._latest.ended else StreamingState.STREAMING

    @property
    def is_stopped(self) -> bool:
        return self.state is StreamingState.STOPPED

    @property
    def chunk_count(self) -> int:
        return len(self._latest.chunks) if self._latest else 0

    def __getstate__(self) -> dict[str, Any]:
        """A copy, as a Dask worker gets, has the checks and settings and no stream."""
        state = vars(self) | {"_manual": None, "_latest": None, "_reader": None}
        return state | {"_checks": dict(self._checks)}

    def _begin(self) -> Engine:
        self._manual = self._latest = engine = self.start(guarded=False)
        self._reader = Reader()
        return engine

    def _gate(self, guarded: bool, input: str | None) -> LocalGate:
        self._latest = engine = self.start(guarded, input)
        self._manual = None
        return LocalGate(self.name, engine)

    def _text_of(self, item: Any, engine: Engine) -> str:
        text = self._reader.read(item)
        if text is None:
            detail = f"a token of type {type(item).__name__} cannot be read. Pass its text"
            engine.fail(GUARD, EarlyStopReason.ERROR, detail)
        return text or ""

    def _require_no_stream(self) -> None:
        if self._manual and not self._manual.ended:
            raise InvalidInput("A stream is under way. Call finalize() or reset() first.")
