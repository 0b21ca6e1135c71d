"""Phrase books: word lists, and named patterns over them, read from data/NAME.toml.

A pattern is a row of slots, matched against the words that `Speller` reads:

| Slot      | Matches                                                         |
|-----------|-----------------------------------------------------------------|
| `a|b_c`   | the word "a", or the words "b c"                                |
| `<list>`  | any entry of a word list; it can be one of several alternatives |
| `x?` `x*` | x at most once; x up to four times                              |
| `~3`      | up to three words, within the clause                            |
| `!x` `-x` | nothing, where x does not follow; where x does not go before    |
| `^` `$`   | the start, and the end, of a clause                             |
| `@x`      | x; the pattern is tried only on sentences that have such a word |
"""

import re
import tomllib
from collections import defaultdict
from collections.abc import Iterator
from functools import cache, cached_property
from importlib.resources import files

from otel_evals.detectors.spelling import Speller

_FIXED_SLOTS = {
    "^": r'(?:(?<=\A )|(?<= [,"] ))',
    "$": r'(?=\Z|[,"] |(?:and|but|who|that|because|if|so|like|for|lol|anyway|too|now) )',
}


def read_data(name: str) -> str:
    return files(__package__).joinpath("data", name).read_text(encoding="utf-8")


class Phrase:
    """One pattern. It is compiled when a sentence first has every word that it needs."""

    def __init__(self, name: str, pattern: str, lists: dict[str, list[str]]) -> None:
        self.name = name
        self._slots = pattern.split()
        self._lists = lists
        self.triggers = self._keys(next(slot for slot in self._slots if slot[0] == "@"))

    @cached_property
    def needs(self) -> list[frozenset[str]]:
        """For each slot that must be filled, words of which a matching sentence has one."""
        return [
            self._keys(slot)
            for slot in self._slots
            if slot[0] not in "^$~!-" and slot[-1] not in "?*"
        ]

    @cached_property
    def regex(self) -> re.Pattern[str]:
        return re.compile("(?<= )" + "".join(map(self._translate, self._slots)))

    def _entries(self, slot: str) -> Iterator[str]:
        for entry in slot.strip("@!-?*").split("|"):
            if entry.startswith("<"):
                yield from self._entries("|".join(self._lists[entry[1:-1]]))
            else:
                yield entry.replace("_", " ")

    def _keys(self, slot: str) -> frozenset[str]:
        return frozenset(max(entry.split(), key=len) for entry in self._entries(slot))

    def _translate(self, slot: str) -> str:
        if slot in _FIXED_SLOTS:
            return _FIXED_SLOTS[slot]
        if slot[0] == "~":
            return f"(?:[^ ,]+ ){{0,{slot[1:]}}}?"
        if slot[0] == "-":
            return "".join(f"(?<! {entry} )" for entry in self._entries(slot))
        words = f"(?:(?:{'|'.join(self._entries(slot))}) )"
        if slot[0] == "!":
            return f"(?!{words})"
        return words + {"?": "?", "*": "{0,4}"}.get(slot[-1], "")


class PhraseBook:
    def __init__(self, name: str) -> None:
        source = tomllib.loads(read_data(f"{name}.toml"))
        self.lists: dict[str, list[str]] = {
            title: entries.split() for title, entries in source["lists"].items()
        }
        self._by_trigger: dict[str, list[Phrase]] = defaultdict(list)
        for title, patterns in source["phrases"].items():
            for pattern in patterns:
                phrase = Phrase(title, pattern, self.lists)
                for trigger in phrase.triggers:
                    self._by_trigger[trigger].append(phrase)
        self._triggers = frozenset(self._by_trigger)
        watched = (
            word
            for title in source["watched"]
            for entry in self.lists[title]
            for word in entry.split("_")
            if word.isalpha()
        )
        self.read = Speller(watched, source["respellings"]).read

    def matches(self, text: str, words: set[str]) -> list[tuple[str, int]]:
        """The name and place of each match in `text`, which `read` gave and which has `words`."""
        tried = {phrase for word in words & self._triggers for phrase in self._by_trigger[word]}
        return [
            (phrase.name, match.start())
            for phrase in tried
            if not any(map(words.isdisjoint, phrase.needs))
            for match in phrase.regex.finditer(text)
        ]


@cache
def phrase_book(name: str) -> PhraseBook:
    return PhraseBook(name)
