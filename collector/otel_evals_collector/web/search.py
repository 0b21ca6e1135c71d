"""Finding a text in stored columns, in any case, also where JSON has escaped it."""

import json
import re
from collections.abc import Callable, Iterable

from otel_evals.errors import InvalidInput

MAX_CHARS = 1000
# RE2 finds up to nine such characters in any case much sooner than DuckDB lowers a text, so they
# rule most rows out first. An s or a k has a third form, which takes RE2 off that path.
_QUICK_TO_FIND = re.compile("[0-9a-jl-rt-z ]{1,9}", re.IGNORECASE | re.ASCII)


def condition(text: str, columns: Iterable[str], bind: Callable[[str], str]) -> str:
    """SQL that holds where one of `columns` has `text`. `bind` gives a value's placeholder."""
    if len(text) > MAX_CHARS:
        raise InvalidInput(f"A search takes up to {MAX_CHARS:,} characters. Try a part of it.")
    part = bind(max(_QUICK_TO_FIND.findall(text), key=len, default=""))
    whole, pattern = bind(text), bind("".join(map(_any_spelling, text)))
    # The pattern takes three times as long, so it reads only the texts that have an escape.
    return " OR ".join(
        f"regexp_matches({c}, {part}, 'i') AND (contains(lower({c}), lower({whole}))"
        f" OR contains({c}, '\\') AND regexp_matches({c}, {pattern}, 'i'))"
        for c in columns
    )


def _any_spelling(char: str) -> str:
    """Many instrumentations record arguments with `json.dumps`, which escapes all but ASCII."""
    if char.isascii() and char.isalnum():
        return char
    spellings = {char, *(json.dumps(form)[1:-1] for form in (char, char.lower(), char.upper()))}
    literals = ("".join(f"\\x{{{ord(one):x}}}" for one in spelling) for spelling in spellings)
    return f"(?:{'|'.join(literals)})"
