"""Which words differ between two texts."""

import re

# Finding the differences takes time in the product of the lengths.
MAX_CHARS = 10_000
# Ideographs and kana have no spaces between words, so each stands alone.
_WORD = re.compile(r"[^\W\u3040-\u9fff]+|\s+|.", re.DOTALL)

Pieces = list[tuple[str, bool]]


def side_by_side(before: str, after: str) -> tuple[Pieces, Pieces]:
    """The start of each text in pieces, each with whether the other text lacks it."""
    from rapidfuzz.distance import Indel

    old, new = _WORD.findall(before[:MAX_CHARS]), _WORD.findall(after[:MAX_CHARS])
    left: Pieces = []
    right: Pieces = []
    steps = Indel.opcodes(old, new).as_list()
    for place, (tag, old_start, old_end, new_start, new_end) in enumerate(steps):
        removed, added = "".join(old[old_start:old_end]), "".join(new[new_start:new_end])
        # A space that two rewritten stretches happen to share would only break them up.
        differs = tag != "equal" or (removed == " " and 0 < place < len(steps) - 1)
        _extend(left, removed, differs)
        _extend(right, added, differs)
    return left, right


def _extend(pieces: Pieces, text: str, differs: bool) -> None:
    if pieces and pieces[-1][1] == differs:
        text = pieces.pop()[0] + text
    if text:
        pieces.append((text, differs))
