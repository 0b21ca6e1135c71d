"""OTLP requests for the benchmarks: traces of four OpenInference spans, in varied English.

A trace has a root, a retriever, a tool and a model call with a 1 KB prompt and a 0.5 KB answer.
The text is drawn word by word from the prose of Python's own reference manual, each word
following the one before it somewhere there, so no passage repeats.
"""

import json
import random
import re
import time
from collections import defaultdict
from collections.abc import Iterator
from functools import cache
from pydoc_data.topics import topics

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.trace.v1.trace_pb2 import Span

from otel_evals_collector.ingest.to_otlp import fill_attributes

MODELS = ("gpt-4o-mini", "gpt-4o", "gpt-4.1", "claude-sonnet-4-5")
SYSTEM = "You are a concise assistant. Answer from the context."
_POOL_CHARS = 24 << 20  # far more than a compressor's window
_TRACE_GAP_NS = 1_000_000


@cache
def _followers() -> dict[str, list[str]]:
    words = re.findall(r"\b[A-Za-z]{1,16}\b[.,]?", " ".join(topics.values()))
    followers = defaultdict(list)
    for word, following in zip(words, words[1:] + words[:1], strict=True):
        followers[word].append(following)
    return followers


class Prose:
    """Text that does not repeat within 24 MiB. Past that it is cut again at other places."""

    def __init__(self, seed: int = 0) -> None:
        self._random = random.Random(seed).random
        self._pool, self._at = "", 0

    def take(self, chars: int) -> str:
        while self._at + chars > len(self._pool):
            if len(self._pool) >= _POOL_CHARS + chars:
                self._at = int(self._random() * 1000)
            else:
                self._pool += self._more(max(len(self._pool) // 16, 20_000))
        self._at += chars
        return self._pool[self._at - chars : self._at]

    def _more(self, count: int) -> str:
        followers, draw, word, words = _followers(), self._random, "The", []
        for _ in range(count):
            choices = followers[word]
            words.append(word := choices[int(draw() * len(choices))])
        return " ".join(words) + " "


def traces(count: int, seed: int = 0, prompt_chars: int = 1000) -> Iterator[list[Span]]:
    """Each trace's spans, children first as an SDK ends them. The last trace starts about now."""
    draw, prose = random.Random(f"ids {seed}"), Prose(seed)
    first_ns = time.time_ns() - count * _TRACE_GAP_NS
    for number in range(count):
        prompt, answer = prose.take(prompt_chars), prose.take(500)
        user = draw.randrange(5000)
        root = {
            "openinference.span.kind": "CHAIN",
            "input.value": prompt,
            "output.value": answer,
            "session.id": f"session-{user}-{number // 10_000}",
            "user.id": f"user-{user}",
        }
        retriever: dict[str, object] = {
            "openinference.span.kind": "RETRIEVER",
            "input.value": prompt[-80:],
        }
        for rank in range(2):  # the prompt holds the documents, as in any RAG application
            document = f"retrieval.documents.{rank}.document."
            retriever[document + "id"] = f"doc-{draw.randrange(10_000)}"
            retriever[document + "content"] = prompt[rank * 200 : rank * 200 + 200]
            retriever[document + "score"] = round(draw.random(), 3)
        tool = {
            "openinference.span.kind": "TOOL",
            "tool.name": "look_up_order",
            "input.value": json.dumps({"order": draw.randrange(10**6)}),
            "output.value": json.dumps({"status": draw.choice(["sent", "packed", "lost"])}),
        }
        model = draw.choice(MODELS)
        llm = {
            "openinference.span.kind": "LLM",
            "llm.model_name": model,
            "llm.provider": "anthropic" if model.startswith("claude") else "openai",
            "llm.input_messages.0.message.role": "system",
            "llm.input_messages.0.message.content": SYSTEM,
            "llm.input_messages.1.message.role": "user",
            "llm.input_messages.1.message.content": prompt,
            "llm.output_messages.0.message.role": "assistant",
            "llm.output_messages.0.message.content": answer,
            "llm.token_count.prompt": prompt_chars // 4 + draw.randrange(40),
            "llm.token_count.completion": 100 + draw.randrange(50),
        }
        trace_id, root_id = draw.randbytes(16), draw.randbytes(8)
        start = at = first_ns + number * _TRACE_GAP_NS
        spans = []
        for name, attributes, longest_ms in (
            ("search", retriever, 80),
            ("look_up_order", tool, 40),
            ("ChatCompletion", llm, 3000),
            ("answer", root, 2),
        ):
            is_root = attributes is root
            span = Span(
                trace_id=trace_id,
                span_id=root_id if is_root else draw.randbytes(8),
                parent_span_id=b"" if is_root else root_id,
                name=name,
                start_time_unix_nano=start if is_root else at,
                end_time_unix_nano=(at := at + draw.randrange(10**6, longest_ms * 10**6)),
            )
            fill_attributes(span.attributes, dict(attributes))
            spans.append(span)
        yield spans


def request_of(spans: list[Span]) -> ExportTraceServiceRequest:
    request = ExportTraceServiceRequest()
    resource = request.resource_spans.add()
    fill_attributes(
        resource.resource.attributes,
        {"service.name": "support-bot", "telemetry.sdk.language": "python"},
    )
    resource.scope_spans.add(scope={"name": "workload"}).spans.extend(spans)
    return request


def stream(
    spans: int, per_request: int = 512, seed: int = 0, prompt_chars: int = 1000
) -> Iterator[bytes]:
    """Protobuf bodies that hold `spans` spans in all, made as they are asked for."""
    waiting: list[Span] = []
    for number, trace in enumerate(traces(-(-spans // 4), seed, prompt_chars)):
        waiting += trace[: spans - 4 * number]
        while len(waiting) >= per_request:
            yield request_of(waiting[:per_request]).SerializeToString()
            del waiting[:per_request]
    if waiting:
        yield request_of(waiting).SerializeToString()


def requests(
    spans: int, per_request: int = 512, seed: int = 0, prompt_chars: int = 1000
) -> list[bytes]:
    return list(stream(spans, per_request, seed, prompt_chars))
