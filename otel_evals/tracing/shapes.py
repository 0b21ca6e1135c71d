"""The text, usage and tool calls in what models return: strings, bytes, OpenAI and Anthropic.

The providers' objects are read by their fields, so their dict forms work as well and neither SDK
is imported.
"""

from __future__ import annotations

import codecs
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import orjson

from otel_evals import attributes as names

TextHook = Callable[[Any], str | None]
Fields = Callable[[str], Any]

# A helper's stream says the same text up to three times. Only its earliest form counts.
_DELTA, _REPEATED_DELTA, _SUMMARY = range(3)
_USUAL = ("ChatCompletionChunk", "RawContentBlockDeltaEvent")


def is_from_provider(value: object) -> bool:
    return str(type(value).__module__).startswith(("openai", "anthropic"))


def fields_of(value: Any) -> Fields:
    """A getter for a dict's keys or an object's attributes, with None for those it lacks."""
    if isinstance(value, dict):
        return value.get
    if hasattr(value, "__pydantic_fields_set__"):  # where a missing attribute is slow
        fields: dict[str, Any] = vars(value)
        return fields.get
    return lambda name: getattr(value, name, None)


class Reader:
    """Reads one stream's items in order, or one whole response. It never raises."""

    def __init__(self, text: TextHook | None = None) -> None:
        self._hook = text
        self.has_hook = text is not None
        self._decoder: codecs.IncrementalDecoder | None = None
        self._usual: type | None = None
        self._form = _SUMMARY
        self._summaries = ""
        self._provider: str | None = None
        self._model: object = None
        # One generator may stream several model calls, so these are kept by response.
        self._response: object = None
        self._usage: dict[tuple[object, str], int] = {}
        self._tool_calls: dict[tuple[object, object], dict[str, Any]] = {}

    def read(self, item: object) -> str | None:
        """The item's text: "" if it has none, and None if it cannot be read."""
        try:
            text = (type(item) is self._usual and self._more_text(item)) or self._known(item)
        except Exception:
            text = None
        if self._hook is None:
            return text
        try:
            text = self._hook(item)
        except Exception:
            return None
        return "" if text is None else text if isinstance(text, str) else None

    def attributes(self) -> dict[str, Any]:
        """The model and the usage that the items have told of."""
        found: dict[str, Any] = {}
        for (_, name), count in self._usage.items():
            found[name] = found.get(name, 0) + count
        if self._provider == "anthropic" and names.INPUT_TOKENS in found:
            cached = found.get(names.CACHED_TOKENS, 0) + found.get(names.CACHE_WRITE_TOKENS, 0)
            found[names.INPUT_TOKENS] += cached
        is_only = all(response == self._response for response, _ in self._usage)
        if is_only and self._response and isinstance(self._response, str):
            found[names.RESPONSE_ID] = self._response
        if self._model and isinstance(self._model, str):
            found[names.RESPONSE_MODEL] = self._model
            # Many providers speak OpenAI's protocol, so its shape says nothing of who answered.
            if self._provider == "anthropic":
                found[names.PROVIDER] = self._provider
        return found

    def tool_calls(self) -> list[dict[str, Any]]:
        calls = []
        for call in self._tool_calls.values():
            arguments: Any = "".join(call["pieces"]) or call["input"]
            with suppress(orjson.JSONDecodeError):  # an unfinished stream leaves unfinished JSON
                arguments = orjson.loads(arguments)
            calls.append({"id": call["id"], "name": call["name"], "arguments": arguments})
        return calls

    def _more_text(self, item: Any) -> str | None:
        """A short cut for nearly all of a provider's stream: a delta with text and nothing else."""
        if type(item).__name__ == "RawContentBlockDeltaEvent":
            text = vars(item.delta).get("text")
        elif len(item.choices) == 1 and item.usage is None and item.id == self._response:
            [choice] = item.choices
            delta = choice.delta
            text = None if choice.index or not delta or delta.tool_calls else delta.content
        else:
            return None
        return text if type(text) is str and self._form == _DELTA else None

    def _known(self, item: Any) -> str | None:
        if isinstance(item, str):
            return item
        if item is None:  # as a delta's `content` is, before and after the answer
            return ""
        if isinstance(item, bytes | bytearray | memoryview):
            self._decoder = self._decoder or codecs.getincrementaldecoder("utf-8")()
            return self._decoder.decode(bytes(item))
        if self._usual is None and type(item).__name__ in _USUAL and is_from_provider(item):
            self._usual = type(item)
        get = fields_of(item)
        if isinstance(choices := get("choices"), list):
            return self._completion(get, choices)
        if get("object") == "response":
            return self._whole_response(get)
        if not isinstance(kind := get("type"), str):
            return None
        if kind.startswith("response."):
            return self._response_event(kind, get)
        if kind.startswith(("message", "content_block_")):
            return self._anthropic(kind, get)
        if is_from_provider(item):
            return self._helper_event(kind, get)
        return "" if kind == "ping" else None

    def _once(self, form: int, text: object) -> str | None:
        if not isinstance(text, str):
            return None if text else ""
        if not text or form > self._form or (form == _SUMMARY and text in self._summaries):
            return ""
        if form == _SUMMARY:
            self._summaries += text
        self._form = form
        return text

    def _identify(self, provider: str, get: Fields) -> None:
        self._provider = provider
        self._response = get("id")
        self._model = get("model") or self._model

    def _count(self, name: str, count: object) -> None:
        if isinstance(count, int):
            self._usage[self._response, name] = count

    def _tool_call(self, index: object, identity: object, name: object, piece: object) -> None:
        key = (self._response, index)
        if (call := self._tool_calls.get(key)) is None:
            call = self._tool_calls[key] = {"id": None, "name": None, "input": {}, "pieces": []}
        call["id"] = identity or call["id"]
        call["name"] = name or call["name"]
        if isinstance(piece, str):
            call["pieces"].append(piece)
        elif piece:
            call["input"] = piece

    def _completion(self, get: Fields, choices: list[Any]) -> str | None:
        text: str | None = ""
        if choices:
            choice = fields_of(choices[0])
            if (said := choice("delta")) is not None or (said := choice("message")) is not None:
                self._identify("openai", get)
                text = self._chat_message(fields_of(said))
            elif get("object") == "text_completion":
                self._identify("openai", get)
                text = self._once(_DELTA, choice("text"))
            elif get("object") is None:
                return None
            if len(choices) > 1 or choice("index"):
                text = None  # several answers are not one text
        elif get("object") is None and get("usage") is None:
            return None
        if usage := get("usage"):
            self._identify("openai", get)
            self._openai_usage(fields_of(usage), "prompt", "completion")
        return text

    def _chat_message(self, get: Fields) -> str | None:
        for position, call in enumerate(map(fields_of, get("tool_calls") or ())):
            function = fields_of(call("function"))
            index = position if call("index") is None else call("index")
            self._tool_call(index, call("id"), function("name"), function("arguments"))
        return self._once(_DELTA, get("content") or get("refusal"))

    def _openai_usage(self, get: Fields, sent: str, received: str) -> None:
        self._count(names.INPUT_TOKENS, get(f"{sent}_tokens"))
        self._count(names.OUTPUT_TOKENS, get(f"{received}_tokens"))
        self._count(names.CACHED_TOKENS, fields_of(get(f"{sent}_tokens_details"))("cached_tokens"))
        details = fields_of(get(f"{received}_tokens_details"))
        self._count(names.REASONING_TOKENS, details("reasoning_tokens"))

    def _whole_response(self, get: Fields) -> str:
        self._identify("openai", get)
        self._openai_usage(fields_of(get("usage")), "input", "output")
        texts = []
        for output in map(fields_of, get("output") or ()):
            if output("type") == "function_call":
                call = output("call_id")
                self._tool_calls.pop((self._response, call), None)
                self._tool_call(call, call, output("name"), output("arguments"))
            elif output("type") == "message":
                parts = map(fields_of, output("content"))
                texts += [part("text") or part("refusal") or "" for part in parts]
        return "".join(texts)

    def _response_event(self, kind: str, get: Fields) -> str | None:
        if kind in ("response.output_text.delta", "response.refusal.delta"):
            return self._once(_DELTA, get("delta"))
        if kind == "response.output_text.done":
            return self._once(_SUMMARY, get("text"))
        if response := get("response"):
            return self._once(_SUMMARY, self._whole_response(fields_of(response)))
        return ""

    def _anthropic(self, kind: str, get: Fields) -> str | None:
        if kind == "content_block_delta":
            delta = fields_of(get("delta"))
            if (piece := delta("partial_json")) is not None:
                self._tool_call(get("index"), None, None, piece)
            return self._once(_DELTA, delta("text"))
        if kind == "content_block_start":
            return self._once(_DELTA, self._block(get("index"), fields_of(get("content_block"))))
        if kind == "content_block_stop":
            return self._once(_SUMMARY, fields_of(get("content_block"))("text"))
        if kind == "message_delta":
            self._anthropic_usage(fields_of(get("usage")))
            return ""
        if kind == "message_start":
            return self._whole_message(fields_of(get("message")))
        if kind == "message_stop":
            blocks = map(fields_of, fields_of(get("message"))("content") or ())
            return self._once(_SUMMARY, "".join(block("text") or "" for block in blocks))
        if kind == "message" and isinstance(get("content"), list):
            return self._whole_message(get)
        return None

    def _whole_message(self, get: Fields) -> str:
        self._identify("anthropic", get)
        self._anthropic_usage(fields_of(get("usage")))
        blocks = enumerate(map(fields_of, get("content") or ()))
        return "".join(self._block(index, block) for index, block in blocks)

    def _block(self, index: object, get: Fields) -> str:
        if get("type") in ("tool_use", "server_tool_use"):
            self._tool_call(index, get("id"), get("name"), get("input"))
        return get("text") or ""

    def _anthropic_usage(self, get: Fields) -> None:
        self._count(names.INPUT_TOKENS, get("input_tokens"))
        self._count(names.OUTPUT_TOKENS, get("output_tokens"))
        self._count(names.CACHED_TOKENS, get("cache_read_input_tokens"))
        self._count(names.CACHE_WRITE_TOKENS, get("cache_creation_input_tokens"))

    def _helper_event(self, kind: str, get: Fields) -> str | None:
        """The events that the SDKs' `.stream()` helpers add to the providers' own."""
        if kind == "chunk":
            return self._known(get("chunk"))
        if kind == "text":
            return self._once(_REPEATED_DELTA, get("text"))
        if kind in ("content.delta", "refusal.delta"):
            return self._once(_REPEATED_DELTA, get("delta"))
        if kind in ("content.done", "refusal.done"):
            return self._once(_SUMMARY, get("content") or get("refusal"))
        silent = ("input_json", "thinking", "signature", "citation", "compaction", "error", "ping")
        return "" if kind in silent or kind.startswith(("tool_calls.", "logprobs.")) else None
