"""Users' own keywords and regular expressions."""

import re
from collections.abc import Iterable, Iterator
from itertools import groupby
from typing import Any

import regex

from otel_evals.detectors.matching import Rule, RuleDetector, unfinished
from otel_evals.errors import InvalidInput

MAX_KEYWORD_CHARS = 200

# A character that continues a word. Scripts written without spaces have no such thing.
_IN_WORD = (
    r"[^\W_\p{Han}\p{Hiragana}\p{Katakana}\p{Hangul}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
    "\u200c\u200d\u30fc]"
)
_INLINE_FLAGS = {re.IGNORECASE: "i", re.DOTALL: "s", re.VERBOSE: "x", re.ASCII: "a"}


class PatternDetector(RuleDetector):
    """Finds regular expressions, in the syntax of `re`. `^` and `$` match at each line.

    A search that takes over a second, plus a second for each million characters, raises
    TimeoutError.
    """

    def __init__(
        self,
        patterns: str | re.Pattern[str] | Iterable[str | re.Pattern[str]],
        ignore_case: bool = False,
        kind: str = "pattern",
    ) -> None:
        sources = [patterns] if isinstance(patterns, str | re.Pattern) else list(patterns)
        if not sources:
            raise InvalidInput("Give at least one pattern.")
        super().__init__([Rule(kind, _source(pattern)) for pattern in sources])
        flags = regex.MULTILINE | (regex.IGNORECASE if ignore_case else 0)
        self._patterns: list[Any] = []
        self._unfinished_patterns: list[Any] = []
        for rule in self.rules:
            try:
                compiled = regex.compile(rule.pattern, flags)
            except regex.error as error:
                raise InvalidInput(
                    f"The pattern {rule.pattern!r} is not valid: {error}."
                ) from error
            # A verbose pattern may end in a comment.
            source = rule.pattern + ("\n" if compiled.flags & regex.VERBOSE else "")
            self._patterns.append(compiled)
            self._unfinished_patterns.append(regex.compile(unfinished(source), compiled.flags))

    def _search(self, index: int, text: str, position: int) -> Any:
        return self._patterns[index].search(text, position, timeout=1 + len(text) / 1e6)

    def _open_starts(self, text: str, start: int) -> Iterator[int]:
        for pattern in self._unfinished_patterns:
            if match := pattern.search(text, start, partial=True, timeout=1 + len(text) / 1e6):
                yield match.start()


class KeywordDetector(PatternDetector):
    """Finds words and phrases. Any white space may stand between a phrase's words.

    With `whole_words`, `cat` is found in "the cat's" and not in "catalog".
    """

    def __init__(
        self, keywords: str | Iterable[str], case_sensitive: bool = False, whole_words: bool = True
    ) -> None:
        self.keywords = (keywords,) if isinstance(keywords, str) else tuple(keywords)
        if not self.keywords:
            raise InvalidInput("Give at least one keyword.")
        for place, keyword in enumerate(self.keywords, 1):
            if not isinstance(keyword, str) or not 0 < len(keyword.strip()) <= MAX_KEYWORD_CHARS:
                raise InvalidInput(
                    f"Keyword {place} must be text of 1 to {MAX_KEYWORD_CHARS} characters. "
                    "In YAML, put a number in quotes."
                )
        phrases = sorted({" ".join(keyword.split()) for keyword in self.keywords})
        if whole_words:
            edge = f"(?:(?<!{_IN_WORD})|(?!{_IN_WORD}))"
            pattern = edge + _tree(phrases) + edge
        else:
            pattern = _tree(phrases)
        super().__init__(pattern, ignore_case=not case_sensitive, kind="keyword")


def _tree(phrases: list[str]) -> str:
    """A pattern for sorted phrases that reads each shared beginning once, longest match first."""
    if len(phrases) == 1:
        return "".join(map(_literal, phrases[0]))
    branches = [
        _literal(first) + _tree([phrase[1:] for phrase in group]) if first else ""
        for first, group in groupby(phrases, key=lambda phrase: phrase[:1])
    ]
    return branches[0] if len(branches) == 1 else f"(?:{'|'.join(reversed(branches))})"


def _literal(character: str) -> str:
    return r"\s++" if character == " " else regex.escape(character)


def _source(pattern: str | re.Pattern[str]) -> str:
    if isinstance(pattern, str):
        return pattern
    if not isinstance(pattern, re.Pattern):
        raise InvalidInput(f"A pattern must be text, not {pattern!r}. In YAML, put it in quotes.")
    letters = "".join(letter for flag, letter in _INLINE_FLAGS.items() if pattern.flags & flag)
    return f"(?{letters}){pattern.pattern}" if letters else pattern.pattern
