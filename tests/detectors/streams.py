"""Feeding a detector a text in pieces."""

from itertools import pairwise

from hypothesis import strategies as st

CUTS = st.one_of(st.just(range(4000)), st.lists(st.integers(0, 400), max_size=60))


def split(text, cuts):
    places = sorted({0, len(text), *(cut for cut in cuts if cut < len(text))})
    return [text[start:end] for start, end in pairwise(places)]


def readings(detector, pieces):
    scanner = detector.scanner()
    return [*map(scanner.feed, pieces), scanner.feed("", final=True)]


def shown(detector, pieces):
    """What a guard would release, and whether it stops."""
    text, released = "".join(pieces), 0
    for reading in readings(detector, pieces):
        if (reading.score or 0) > 0.5:
            return text[: max(released, reading.start)], True
        released = reading.decided
    return text[:released], False
