"""The demo's own evaluators. They are plain functions, and name what they need."""

from typing import Any

from otel_evals.demo.search import terms


def grounded(output: str, documents: list[Any]) -> float:
    """The share of the answer's words that the retrieved pages hold."""
    return _share(terms(output), terms(str(documents)))


def on_topic(question: str, output: str) -> float:
    """The share of the question's words that the answer takes up."""
    return _share(terms(question), terms(output))


def has_fact(output: str, fact: str) -> bool:
    return fact.lower() in output.lower()


def _share(words: list[str], source: list[str]) -> float:
    known = set(source)
    return sum(word in known for word in words) / len(words) if words else 0.0
