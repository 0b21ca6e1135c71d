"""The support bot of an imaginary bike shop: retrieve help pages, then stream an answer."""

import json
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal

import httpx

import otel_evals as oe
from otel_evals.demo.search import pages, rank, sentences
from otel_evals.errors import Unavailable

Variant = Literal["page-opening", "best-sentences"]


@dataclass(frozen=True)
class Bot:
    """With no model it quotes the chosen passage. With one, the model answers from that passage."""

    variant: Variant
    model: str | None = None

    @oe.observe(name="answer", kind="agent", guard="no-pii")
    def answer(self, question: str) -> Iterator[str]:
        passage = self._passage(question, retrieve(question))
        yield from ask(self.model, question, passage) if self.model else quote(passage)

    def _passage(self, question: str, found: list[dict[str, Any]]) -> str:
        if self.variant == "page-opening":
            return " ".join(sentences(found[0]["content"])[:2])
        candidates = [sentence for page in found for sentence in sentences(page["content"])]
        return " ".join(candidates[index] for _, index in rank(question, candidates)[:2])


@oe.observe(kind="retriever")
def retrieve(question: str) -> list[dict[str, Any]]:
    ranked = rank(question, [f"{page.title} {page.text}" for page in pages()])
    return [
        {"id": pages()[index].title, "content": pages()[index].text, "score": round(score, 3)}
        for score, index in ranked[:2]
        if score > 0 or index == ranked[0][1]
    ]


@oe.observe
def quote(passage: str) -> Iterator[str]:
    yield from re.findall(r"\s*\S{1,4}", passage)  # pieces about the size of a model's tokens


@oe.observe(kind="llm")
def ask(model: str, question: str, passage: str) -> Iterator[str]:
    messages = [
        {"role": "system", "content": f"Answer in one sentence, from this text alone: {passage}"},
        {"role": "user", "content": question},
    ]
    oe.annotate(model=model, messages=messages)
    base_url = os.environ.get("OPENAI_BASE_URL", "https://api.openai.com/v1").rstrip("/")
    key = os.environ.get("OPENAI_API_KEY")
    try:
        with httpx.stream(
            "POST",
            f"{base_url}/chat/completions",
            json={
                "model": model,
                "messages": messages,
                "stream": True,
                "stream_options": {"include_usage": True},
            },
            headers={"authorization": f"Bearer {key}"} if key else {},
            timeout=120,
        ) as response:
            for line in response.raise_for_status().iter_lines():
                if line.startswith("data:") and (data := line[5:].strip()) != "[DONE]":
                    yield from _text_of(json.loads(data))
    except httpx.HTTPError as error:
        raise Unavailable(
            f"The model server did not answer: {error}. Check OPENAI_BASE_URL and OPENAI_API_KEY."
        ) from error


def _text_of(event: dict[str, Any]) -> Iterator[str]:
    if usage := event.get("usage"):
        oe.annotate(input_tokens=usage["prompt_tokens"], output_tokens=usage["completion_tokens"])
    for choice in event.get("choices", []):
        if text := choice.get("delta", {}).get("content"):
            yield text
