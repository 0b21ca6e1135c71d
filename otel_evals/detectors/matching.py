"""Finding patterns in a whole text, and in a growing one with exactly the same result.

A stream's text is decided up to the first place where some rule, tried there, would need a
character that has not arrived. Every attempt before that place ends as it will in the whole text.
"""

import copy
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from operator import methodcaller
from typing import Any

from otel_evals.detectors.base import Finding, Reading
from otel_evals.detectors.findings import Reporter, disjoint

# How far before its match a rule may look.
CONTEXT_CHARS = 256

Span = tuple[int, int]

# A character class, or an escape outside one.
_ESCAPES = re.compile(r"\[\^?\]?(?:\\.|[^\]\\])*\]|\\.", re.DOTALL)
_NEXT_WORD = re.compile(" [A-Za-z]{1,15}").fullmatch
_FOLDABLE = re.compile("[\u0660-\u0669\u06f0-\u06f9\u0966-\u096f＋－．０-９＠-Ｚａ-ｚ]")


@dataclass(frozen=True)
class Rule:
    """One kind of match.

    `confirm` gives the span to report, or None to reject the match; it reads nothing to the right
    of what the pattern read. `hint` is a cheaper pattern that every confirmed match contains.
    """

    kind: str
    pattern: str
    confirm: Callable[[re.Match[str]], Span | None] = methodcaller("span")
    hint: re.Pattern[str] | None = None


def _folded(text: str) -> str:
    return text if text.isascii() else _FOLDABLE.sub(_twin, text)


def _twin(match: re.Match[str]) -> str:
    character = match[0]
    return str(int(character)) if character.isdecimal() else chr(ord(character) - 0xFEE0)


def before(match: re.Match[str], chars: int) -> str:
    """The text that leads up to a match."""
    return match.string[max(0, match.start() - chars) : match.start()]


def unfinished(pattern: str) -> str:
    """A pattern that never matches, but matches partially wherever `pattern` needs more text."""
    # Whether the end of the text is a word boundary depends on the character to come.
    patient = _ESCAPES.sub(
        lambda found: rf"(?:{found[0]}|\Z)" if found[0] in (r"\b", r"\B") else found[0], pattern
    )
    return rf"(?:{patient})[\s\S](*FAIL)"


class RuleDetector:
    """Finds what its rules match. One finding makes the score 1."""

    # Matches a tail of text in which no rule can start, but for its last, unfinished word, where
    # group 1 begins. It spares ordinary prose the rules, and must go on matching when
    # `_NEXT_WORD` is added.
    plain: re.Pattern[str] | None = None

    # Whether full-width characters and other scripts' digits are read as their ASCII twins.
    folds = False

    def __init__(self, rules: Sequence[Rule]) -> None:
        self.rules = tuple(rules)

    def find(self, text: str) -> list[Finding]:
        """The findings, in order and not overlapping."""
        text = _folded(text) if self.folds else text
        return disjoint(self.matches(text, [0] * len(self.rules), len(text)))

    def find_all(self, texts: Sequence[str]) -> list[list[Finding]]:
        return [self.find(text) for text in texts]

    def score(self, text: str) -> float:
        return 1.0 if self.find(text) else 0.0

    def scanner(self) -> "RuleScanner":
        return RuleScanner(self)

    def matches(self, text: str, cursors: list[int], limit: int) -> list[Finding]:
        """Try each rule from its cursor to just before `limit`, and move the cursors on."""
        found = []
        first = min(cursors)
        hint, hinted = None, True
        for index, rule in enumerate(self.rules):
            if rule.hint is not hint:
                hint = rule.hint
                hinted = hint is None or hint.search(text, first) is not None
            position = cursors[index]
            while hinted and position < limit:
                match = self._search(index, text, position)
                if match is None or match.start() >= limit:
                    break
                span = rule.confirm(match)
                if span is None or span[0] == span[1]:
                    position = match.start() + 1
                else:
                    found.append(Finding(rule.kind, *span))
                    position = span[1]
            cursors[index] = max(position, limit)
        return found

    def undecided(self, text: str, start: int) -> int:
        """The first place from `start` at which a rule needs text that has not arrived."""
        return min(self._open_starts(text, start), default=len(text))

    def _search(self, index: int, text: str, position: int) -> re.Match[str] | None:
        return self._compiled[index].search(text, position)

    def _open_starts(self, text: str, start: int) -> Iterator[int]:
        if match := self._unfinished.search(text, start, partial=True):
            yield match.start()

    @cached_property
    def _compiled(self) -> list[re.Pattern[str]]:
        return [re.compile(rule.pattern) for rule in self.rules]

    @cached_property
    def _unfinished(self) -> Any:
        import regex

        return regex.compile(unfinished("|".join(f"(?:{rule.pattern})" for rule in self.rules)))


class RuleScanner:
    """Follows one stream, keeping only its undecided tail and some context."""

    def __init__(self, detector: RuleDetector) -> None:
        self._detector = detector
        self._plain = detector.plain.fullmatch if detector.plain else None
        self._text = ""
        self._offset = 0  # of `_text` in the stream
        self._decided = 0  # in `_text`
        self._wait_until = 0  # the stream's length at which a long tail is next read
        self._cursors = [0] * len(detector.rules)  # in the stream, like all that follows
        self._reporter = Reporter()
        self._after_word = False  # the undecided tail is a plain word

    def __copy__(self) -> "RuleScanner":
        twin = object.__new__(RuleScanner)
        vars(twin).update(vars(self), _reporter=copy.copy(self._reporter))
        return twin

    def feed(self, text: str, final: bool = False) -> Reading:
        if self._decided > 2 * CONTEXT_CHARS:
            dropped = self._decided - CONTEXT_CHARS
            self._text = self._text[dropped:]
            self._offset += dropped
            self._decided = CONTEXT_CHARS
        # Most tokens are the next plain word.
        if self._after_word and not final and _NEXT_WORD(text):
            self._decided = decided = len(self._text) + 1
            self._text += text
            return Reading(0.0, self._offset + decided)
        self._after_word = False
        # Taking the text out of the attribute lets Python extend it in place.
        held, self._text = self._text, ""
        held += _folded(text) if not text.isascii() and self._detector.folds else text
        self._text = held
        if final:
            return self._decide(len(held))
        if self._offset + len(held) < self._wait_until:
            return Reading(None, self._offset + self._decided)
        if (
            self._plain
            and not self._reporter.waiting
            and (plain := self._plain(held, self._decided))
        ):
            limit = plain.start(1)
            score = 0.0 if limit > self._decided else None
            self._decided, self._after_word = limit, True
            return Reading(score, self._offset + limit)
        limit = self._detector.undecided(held, self._decided)
        tail = len(held) - limit
        if tail > 48:
            # Reading a long tail again only once it has grown by an eighth keeps the work linear.
            self._wait_until = self._offset + len(held) + tail // 8
        return self._decide(limit)

    def peek(self) -> Reading:
        """What the stream's end would give now. The scanner stays as it is."""
        text, start = self._text, self._decided
        if self._plain and not self._reporter.waiting and self._plain(text, start):
            return Reading(0.0 if start < len(text) else None, self._offset + len(text))
        return copy.copy(self)._decide(len(text))

    def _decide(self, limit: int) -> Reading:
        offset, start = self._offset, self._decided
        if limit <= start:
            return Reading(None, offset + start)
        cursors = [max(cursor - offset, start) for cursor in self._cursors]
        matches = self._detector.matches(self._text, cursors, limit)
        self._decided = limit
        decided = offset + limit
        if not matches and not self._reporter.waiting:
            return Reading(0.0, decided)
        self._cursors = [cursor + offset for cursor in cursors]
        self._reporter.waiting += (
            Finding(f.kind, f.start + offset, f.end + offset) for f in matches
        )
        return self._reporter.reading(decided)
