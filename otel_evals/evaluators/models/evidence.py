"""Gathering the sentences of a document that a claim draws on.

A small NLI model was trained on short premises. On a page of text it misses support that is spread
out, and accepts a claim of which it has seen only half.
"""

import math
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from otel_evals.detectors.sentences import split_sentences

_MOST_SENTENCES = 6
_STEM_CHARS = 5
_TELLING_CHARS = 4  # most shorter words are in any text


def evidence_for(claims: Sequence[str], document: str) -> Iterator[tuple[str, str]]:
    """Each claim with its evidence: all of the document, if that is short or has other words.

    An empty document gives nothing.
    """
    sentences = [piece.strip() for piece in split_sentences(document) if piece.strip()]
    homes = defaultdict(list)
    for place, sentence in enumerate(sentences):
        for stem in _stems(sentence):
            homes[stem].append(place)
    for claim in claims if sentences else ():
        stems = _stems(claim)
        cover = _cover(stems, homes, len(sentences)) if len(sentences) > _MOST_SENTENCES else []
        evidence = " ".join(sentences[place] for place in sorted(cover))
        telling = {stem for stem in stems if len(stem) >= _TELLING_CHARS}
        is_found = 2 * len(telling.intersection(_stems(evidence))) > len(telling)
        yield claim, evidence if is_found else document


def _cover(stems: list[str], homes: Mapping[str, list[int]], total: int) -> list[int]:
    """Take the sentence with most of the words still lacking, in turn. Rare words weigh more."""
    lacking = [homes[stem] for stem in stems if 0 < len(homes.get(stem, ())) < total]
    chosen: list[int] = []
    while lacking and len(chosen) < _MOST_SENTENCES:
        gains: dict[int, float] = defaultdict(float)
        for places in lacking:
            for place in places:
                gains[place] += math.log(total / len(places))
        chosen.append(max(gains, key=gains.__getitem__))
        lacking = [places for places in lacking if chosen[-1] not in places]
    return chosen


def _stems(text: str) -> list[str]:
    return sorted({word[:_STEM_CHARS] for word in re.findall(r"\w+", text.casefold())})
