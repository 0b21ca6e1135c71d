"""BM25 search over the bundled help pages."""

import math
import re
from collections import Counter
from dataclasses import dataclass
from functools import cache
from pathlib import Path

_COMMON = re.compile(
    "a|an|and|are|be|can|do|does|for|have|how|i|in|is|it|me|my|of|on|should|the|to|what|when"
    "|where|which|will|with|you|your"
)


@dataclass(frozen=True)
class Page:
    title: str
    text: str


@cache
def pages() -> list[Page]:
    source = (Path(__file__).parent / "help_pages.md").read_text(encoding="utf-8")
    parts = (section.split("\n", 1) for section in source.split("# ")[1:])
    return [Page(title, text.strip()) for title, text in parts]


def terms(text: str) -> list[str]:
    """The words that carry meaning, cut to five letters as a rough stem."""
    words = re.findall(r"[a-z0-9]+", text.lower())
    return [word.removesuffix("s")[:5] for word in words if not _COMMON.fullmatch(word)]


def sentences(text: str) -> list[str]:
    return re.split(r"(?<=[.!?])\s+", text.strip())


def rank(query: str, texts: list[str]) -> list[tuple[float, int]]:
    """Each text's score and index, best first."""
    counts = [Counter(terms(text)) for text in texts]
    mean_length = sum(count.total() for count in counts) / len(counts)
    scores = [0.0] * len(texts)
    for term in set(terms(query)):
        holders = sum(term in count for count in counts)
        rarity = math.log(1 + (len(texts) - holders + 0.5) / (holders + 0.5))
        for index, count in enumerate(counts):
            damping = 1.2 * (0.25 + 0.75 * count.total() / mean_length)
            scores[index] += rarity * count[term] * 2.2 / (count[term] + damping)
    return sorted(((score, index) for index, score in enumerate(scores)), key=lambda s: -s[0])
