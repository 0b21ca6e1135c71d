"""What to tell someone who has misspelt a name."""

from collections.abc import Iterable
from difflib import get_close_matches


def closest(name: str, known: Iterable[str], likeness: float = 0.6) -> str | None:
    by_folded = {candidate.casefold(): candidate for candidate in known}
    found = get_close_matches(name.casefold(), by_folded, 1, likeness)
    return by_folded[found[0]] if found else None


def did_you_mean(name: str, known: Iterable[str]) -> str:
    """A sentence to append to an error, or nothing if no name is close."""
    close = closest(name, known)
    return f" Did you mean {close!r}?" if close else ""


def suggestion(name: str, known: Iterable[str]) -> str:
    """A sentence to append to an error: the likely name, or else the first few that exist."""
    names = list(known)
    if likely := did_you_mean(name, names):
        return likely
    listed = ", ".join(repr(candidate[:60]) for candidate in names[:12])
    return f" There are: {listed}{', ...' if names[12:] else ''}." if names else ""
