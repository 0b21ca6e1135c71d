"""One traced call or block: its span, and what is recorded on it."""

from __future__ import annotations

import logging
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, TypedDict, Unpack

from opentelemetry import context, trace

from otel_evals import attributes as names
from otel_evals.errors import StreamStopped
from otel_evals.tracing import runtime
from otel_evals.tracing.capture import MAX_CHARS, to_text
from otel_evals.tracing.credentials import REDACTED, Met, is_credential
from otel_evals.tracing.internals import SPAN_KEY, SUPPRESS_KEY
from otel_evals.tracing.spans import exception_event, new_context

# Keys in OpenTelemetry's context, so that whatever carries that to a thread carries these too.
CURRENT = context.create_key("otel_evals.observation")
JUDGING = context.create_key("otel_evals.judging")
_MASKING = context.create_key("otel_evals.masking")

_WHILE_MASKING = context.Context({_MASKING: True, SUPPRESS_KEY: True})
_NOTHING: dict[str, Any] = {}

log = logging.getLogger("otel_evals")


class Notes(TypedDict, total=False):
    """What `annotate` can set. None leaves a thing as it is."""

    input: Any
    output: Any
    messages: Any
    documents: Any
    tool_calls: Any
    session_id: object
    user_id: object
    tags: Iterable[str] | None
    metadata: Mapping[str, Any] | None
    model: str | None
    provider: str | None
    input_tokens: int | None
    output_tokens: int | None
    cached_tokens: int | None
    reasoning_tokens: int | None
    attributes: Mapping[str, Any] | None


_CONTENT = {
    "input": names.INPUT,
    "output": names.OUTPUT,
    "messages": names.MESSAGES,
    "documents": names.DOCUMENTS,
    "tool_calls": names.TOOL_CALLS,
}
_INHERITED = {"session_id": names.SESSION_ID, "user_id": names.USER_ID}
_PLAIN = {
    "model": names.MODEL,
    "provider": names.PROVIDER,
    "input_tokens": names.INPUT_TOKENS,
    "output_tokens": names.OUTPUT_TOKENS,
    "cached_tokens": names.CACHED_TOKENS,
    "reasoning_tokens": names.REASONING_TOKENS,
}


def check_notes(notes: Mapping[str, Any]) -> None:
    """A misspelt keyword fails as it would on any function, with or without `init`."""
    if not notes.keys() <= Notes.__optional_keys__:
        unknown = min(notes.keys() - Notes.__optional_keys__)
        known = ", ".join(Notes.__annotations__)
        raise TypeError(f"Unexpected keyword argument {unknown!r}. A span takes {known}.")


def inherited_in(around: context.Context) -> dict[str, Any]:
    """The attributes that every span started in this context takes. Do not change the result."""
    parent: Any = around.get(CURRENT)
    inherited = _NOTHING if parent is None else parent.inherited
    return {**inherited, names.JUDGE: True} if around.get(JUDGING) else inherited


@dataclass(slots=True)
class Item:
    """What an experiment learns from the spans inside one of its items."""

    stopped: StreamStopped | None = None


class Observation:
    """What `with oe.span(...)` gives. Without `init` it records nothing."""

    __slots__ = (
        *("_metadata", "captures", "inherited", "is_recording", "item"),
        *("left_for", "met", "parent", "span", "told"),
    )

    def __init__(
        self,
        span: trace.Span,
        capture: bool | None = None,
        inherited: dict[str, Any] = _NOTHING,
        parent: Observation | None = None,
    ) -> None:
        self.span = span
        self.is_recording = span.is_recording()
        self.captures = capture is not False and (
            runtime.active is None or runtime.active.settings.capture
        )
        self.inherited = inherited
        self.parent = parent
        self.item: Item | None = parent.item if parent else None
        self.met: Met = parent.met if parent else Met()
        # Set when a generator is closed in its block: the reader's task may still be inside it.
        self.left_for: context.Context | None = None
        self.told: dict[str, Any] = {}  # what the app set, which nothing inferred replaces
        self._metadata = _NOTHING

    @property
    def trace_id(self) -> str:
        return f"{self.span.get_span_context().trace_id:032x}"

    @property
    def span_id(self) -> str:
        return f"{self.span.get_span_context().span_id:016x}"

    @property
    def stopped(self) -> StreamStopped | None:
        """A guard's stop inside this experiment item, even one that `stop_message` hid."""
        return self.item.stopped if self.item else None

    @property
    def is_private(self) -> bool:
        """Whether a stream's chunks must hold no text. A mask cannot read text in pieces."""
        return not self.captures or bool(runtime.active and runtime.active.settings.mask)

    @property
    def max_chars(self) -> int:
        return runtime.active.settings.max_chars if runtime.active else MAX_CHARS

    def inside(self, around: context.Context) -> context.Context:
        """The context for the code that this span covers."""
        if not (self.is_recording or runtime.active):
            return around
        return context.Context({**around, SPAN_KEY: self.span, CURRENT: self})

    def covers(self, around: context.Context) -> bool:
        """Whether a context is inside this span, perhaps by way of one that was left open."""
        inner: Any = around.get(CURRENT)
        while inner is not None and inner is not self:
            inner = inner.parent
        return inner is self

    def annotate(self, **notes: Unpack[Notes]) -> None:
        """Set what this span records. Spans started inside it later take its session and user."""
        check_notes(notes)
        if self.is_recording:
            for note, value in notes.items():
                if value is not None:
                    self._note(note, value)

    def _note(self, note: str, value: Any) -> None:
        if note in _CONTENT:
            self.record(_CONTENT[note], value)
            self.told[_CONTENT[note]] = True
        elif note in _PLAIN:
            self._tell(_PLAIN[note], value)
        elif note in _INHERITED:
            self.inherited = {**self.inherited, _INHERITED[note]: _label(value)}
            self._tell(_INHERITED[note], _label(value))
        elif note == "tags":
            given = value if isinstance(value, Iterable) and not isinstance(value, str) else [value]
            tags = dict.fromkeys([*self.told.get(names.TAGS, ()), *map(_label, given)])
            self._tell(names.TAGS, list(tags))
        elif note == "metadata":
            self._metadata = {**self._metadata, **_mapping(value)}
            self._tell(names.METADATA, self.encoded(self._metadata))
        else:
            for key, one in _mapping(value).items():
                self._tell(key, self._attribute(key, one))

    def _attribute(self, key: object, value: Any) -> Any:
        if isinstance(value, int | float | None):
            return value
        if is_credential(str(key)):
            return REDACTED
        parts = value if isinstance(value, list | tuple) else [value]
        is_flat = all(isinstance(part, str | bytes | int | float) for part in parts)
        return value if is_flat else self.encoded(value)

    def _tell(self, attribute: str, value: Any) -> None:
        self.told[attribute] = value
        self.span.set_attribute(attribute, value)

    def record(self, attribute: str, value: object) -> None:
        """Record some of the app's content, unless capture is off."""
        if self.captures and self.is_recording:
            self.span.set_attribute(attribute, self.encoded(value))

    def encoded(self, value: object) -> str:
        """A value as text, masked and within the limit."""
        if (pipeline := runtime.active) is None:
            return to_text(value)
        settings = pipeline.settings
        if settings.mask is None:
            return to_text(value, settings.max_chars, None, self.met)
        # A mask that is traced, or that calls what is, would be applied to its own spans for ever.
        token = context.attach(_WHILE_MASKING)
        try:
            return to_text(value, settings.max_chars, settings.mask, self.met)
        finally:
            context.detach(token)

    def infer(self, attributes: Mapping[str, Any], **content: object) -> None:
        """Record what the library has read from a result, where the app has not said otherwise."""
        if self.is_recording:
            self.span.set_attributes({k: v for k, v in attributes.items() if k not in self.told})
            for note, value in content.items():
                if value is not None and _CONTENT[note] not in self.told:
                    self.record(_CONTENT[note], value)

    def fail(self, error: BaseException) -> None:
        """Mark the span as failed. A message may quote content, so it needs capture on."""
        if not self.is_recording or (isinstance(error, SystemExit) and not error.code):
            return
        event = exception_event(error, with_text=self.captures)
        for key in event.keys() - {"exception.type"}:
            event[key] = self.encoded(self.met.hide(event[key], words_too=True))
        self.span.add_event("exception", event)
        message = event.get("exception.message")
        description = type(error).__name__ + (f": {message}" if message else "")
        self.span.set_status(trace.Status(trace.StatusCode.ERROR, description))

    def end(self) -> None:
        if self.is_recording:
            self.is_recording = False
            try:
                self.span.end()
            except Exception:
                log.exception("One of the app's span processors failed.")


def begin(
    name: str,
    kind: str,
    around: context.Context,
    capture: bool | None = None,
    inherited: dict[str, Any] | None = None,
) -> Observation:
    """Start a span under the current one of `around`."""
    if (pipeline := runtime.active) is None or _MASKING in around:
        return Observation(trace.NonRecordingSpan(new_context(None)), capture)
    parent: Any = around.get(CURRENT)
    while parent and parent.left_for is not None and around.get(SPAN_KEY) is parent.span:
        around = parent.left_for
        parent = around.get(CURRENT)
    inherited = inherited or inherited_in(around)
    span = pipeline.start_span(name, around, {names.KIND: kind, **inherited})
    return Observation(span, capture, inherited, parent)


def _label(value: object) -> str:
    """An id or a tag as text, which an object gives only if it has a text form of its own."""
    try:
        text = str(value) if type(value).__str__ is not object.__str__ else to_text(value)
    except Exception:
        text = to_text(value)
    return to_text(text, 1000)


def _mapping(value: object) -> Mapping[str, Any]:
    return value if isinstance(value, Mapping) else {"value": value}
