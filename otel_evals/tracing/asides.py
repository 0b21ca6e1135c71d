"""What a model writes beside its answer: reasoning, tool calls' arguments, transcripts, quotes.

A reader gets these too, so a guard checks them, apart from the answer and from one another.
"""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from otel_evals.tracing.shapes import Fields, fields_of

_PROSE = (
    "text",
    "refusal",
    "thinking",
    "transcript",
    "cited_text",
    "reasoning_content",
    "reasoning",
)
_ARGUMENTS = ("arguments", "input", "code", "action")
_NESTED = (
    *("response", "output", "item", "part", "message", "content", "content_block", "summary"),
    *("tool_calls", "function", "function_call", "custom", "audio", "citations", "citation"),
    "reasoning_details",
)
_NOT_ASIDES = ("output_text.delta", "refusal.delta", "audio.delta")
_RESPONSE_ENDS = ("response.completed", "response.incomplete", "response.failed", "message_stop")
_ESCAPES = re.compile(r'(?:\\(?:u[0-9a-fA-F]{4}|["\\/bfnrt]))+')


class Aside(NamedTuple):
    text: str
    ends: bool  # whatever comes next is another text


class AsideReader:
    """Reads one stream's items in order.

    Reasoning is given as it comes. Tool calls may interleave, and escape any character, so they
    are gathered and given whole.
    """

    def __init__(self) -> None:
        self._flowing = False  # an aside has begun and not ended
        self._gathered: dict[object, list[str]] = {}
        self._unfinished: set[object] = set()
        self._known: list[str] = []  # what has been read, since closing events repeat it
        self._has_deltas = False  # so the SDK helpers' own events repeat them
        self._prose = ""
        self._pauses = False

    @property
    def is_gathering(self) -> bool:
        """Whether the last item is part of the next aside."""
        return bool(self._gathered)

    def read(self, item: Any, answer: str) -> Aside | None:
        """What is now to be checked. `answer` is the item's share of the answer."""
        self._known.append(answer)
        self._prose, self._pauses = "", bool(answer)
        was_gathering = self.is_gathering
        self._event(all_fields_of(item))
        prose = self._prose
        self._known.append(prose)
        if was_gathering and prose:
            self._gathered.setdefault("prose", []).append(prose)
            prose = ""
        if self._gathered and not self._unfinished:
            return Aside(f"{prose}\n\n{self._whole()}", True)
        ends = self._pauses or self.is_gathering
        if not (prose or (ends and self._flowing)):
            return None
        self._flowing = not ends
        return Aside(prose, ends)

    def end(self) -> Aside | None:
        """What the stream's end leaves to be checked."""
        return Aside(self._whole(), True) if self._gathered or self._flowing else None

    def _whole(self) -> str:
        texts = ["".join(pieces) for pieces in self._gathered.values()]
        self._known += texts
        self._gathered, self._flowing = {}, False
        return "".join(_ESCAPES.sub(_unescaped, text) + "\n\n" for text in texts)

    def _event(self, get: Fields) -> None:
        kind = str(get("type"))
        if kind == "chunk":
            self._event(all_fields_of(get("chunk")))
        elif choices := get("choices"):
            self._choice(all_fields_of(choices[0]))
        elif kind == "content_block_delta":
            self._has_deltas, delta = True, all_fields_of(get("delta"))
            self._prose = delta("thinking") or ""
            if (piece := delta("partial_json")) is not None:
                self._gather(get("index"), piece)
            elif citation := delta("citation"):
                self._take_new(all_fields_of(citation))
        elif kind.startswith("response.") and kind.endswith(".delta"):
            if "reasoning" in kind or "transcript" in kind:
                self._prose = get("delta") or ""
            elif not kind.endswith(_NOT_ASIDES):
                self._gather(get("output_index"), get("delta"))
        elif kind in ("thinking", "input_json", "tool_calls.function.arguments.delta"):
            if not self._has_deltas:
                self._prose = get("thinking") or ""
                if piece := get("partial_json") or get("arguments_delta"):
                    self._gather(get("index"), piece)
        elif kind not in ("text", "content.delta", "refusal.delta"):
            if kind in _RESPONSE_ENDS:
                self._finish()
            elif kind.endswith((".done", "_stop")):
                self._pauses = True
                self._unfinished -= {get("index"), get("output_index")}
            self._take_new(get)

    def _choice(self, get: Fields) -> None:
        if (said := get("delta")) is None:
            self._take_new(all_fields_of(get("message")))
            return
        self._has_deltas, delta = True, all_fields_of(said)
        details = (all_fields_of(each) for each in delta("reasoning_details") or ())
        self._prose = (
            delta("reasoning_content")
            or delta("reasoning")
            or "".join(each("text") or each("summary") or "" for each in details)
        )
        if audio := delta("audio"):
            self._prose += all_fields_of(audio)("transcript") or ""
        if delta("content") and (refusal := delta("refusal")):  # alone, it is the answer
            self._prose += refusal
        for call in map(all_fields_of, delta("tool_calls") or ()):
            called = all_fields_of(call("function") or call("custom"))
            self._gather(call("index"), called("arguments") or called("input"))
        if function := delta("function_call"):
            self._gather(None, all_fields_of(function)("arguments"))
        if get("finish_reason"):
            self._finish()

    def _gather(self, call: object, piece: object) -> None:
        self._unfinished.add(call)
        self._gathered.setdefault(call, []).append(_as_text(piece))

    def _finish(self) -> None:
        self._pauses = True
        self._unfinished.clear()

    def _take_new(self, get: Fields) -> None:
        """Whole texts, unless they only repeat what has been read."""
        for text in _texts(get):
            self._known = ["".join(self._known)]
            if text not in self._known[0] and not any(
                text == "".join(pieces) for pieces in self._gathered.values()
            ):
                self._gathered[object()] = [text]


def _texts(get: Fields) -> Iterator[str]:
    yield from (text for text in map(get, _PROSE) if text and isinstance(text, str))
    yield from (_as_text(value) for value in map(get, _ARGUMENTS) if value)
    for nested in map(get, _NESTED):
        for each in nested if isinstance(nested, list) else [nested]:
            if each and not isinstance(each, str):
                yield from _texts(all_fields_of(each))


def all_fields_of(value: Any) -> Fields:
    """Also the fields that the SDK does not know, which is where servers put reasoning."""
    extra = getattr(value, "__pydantic_extra__", None)
    return fields_of(vars(value) | extra if extra else value)


def _as_text(value: Any) -> str:
    if value is None or isinstance(value, str):
        return value or ""
    return json.dumps(value, default=vars)


def _unescaped(escapes: re.Match[str]) -> str:
    return str(json.loads(f'"{escapes[0]}"'))
