"""Turning a sentence into plain lower-case words, undoing the usual disguises."""

import re
import unicodedata
from collections.abc import Iterable, Mapping
from functools import lru_cache

_LOOKALIKES = str.maketrans("аеорсухіѕјкαεικορτυ’‘“”«»—–", 'aeopcyxisjkaeikoptu\'\'"""";;')
_LEET = str.maketrans("0134579@$!+", "oieastgasit")
_INVISIBLE = frozenset({"Mn", "Cf"})
_CONTRACTED = {"re": "are", "m": "am", "ll": "will", "ve": "have", "d": "would", "t": "not"}
_IRREGULAR = {"can't": "can not", "won't": "will not", "ain't": "are not", "y'all": "you all"}
_TAKE_IS = frozenset({"he", "she", "it", "that", "there", "what", "who", "here"})
_PARTS = re.compile(r"""[a-z0-9]+(?:'[a-z]+)?|[,;:.!?()"]|[^\W\d_]+""")
_EDGES = re.compile(r"""([("'*_`\[]*)(.*[^,;:.!?)"'*_`\]])(.*)""")
_REPEATS = re.compile(r"(.)\1+")
_TRIPLE = re.compile(r"(.)\1\1")
_SPELT_OUT = re.compile(r" [a-z0-9](?: [a-z0-9](?= )){2,}")
_LONGEST_WORD = 24


class Speller:
    """Reads sentences, restoring disguised spellings of the `watched` words.

    Punctuation becomes a comma, but for double quotes, and contractions are written out.
    """

    def __init__(self, watched: Iterable[str], respellings: Mapping[str, str]) -> None:
        self._watched = frozenset(watched)
        ordered = sorted(self._watched)
        self._lines = "\n".join(ordered)
        self._squeezed = {_REPEATS.sub(r"\1", word): word for word in ordered}
        self._respellings = {
            word[:i] + word[i + 1] + word[i] + word[i + 2 :]: word
            for word in ordered
            if len(word) > 5
            for i in range(1, len(word) - 2)
        }
        self._respellings.update({word: word for word in ordered}, **respellings)
        self._token = lru_cache(maxsize=20_000)(self._read_token)

    def read(self, sentence: str) -> str:
        """The words, each with one space before and after it."""
        text = f" {''.join(map(self._token, sentence.split()))}"
        return _SPELT_OUT.sub(self._join_letters, text)

    def _read_token(self, token: str) -> str:
        if not token.isascii():
            letters = unicodedata.normalize("NFKD", token).lower().translate(_LOOKALIKES)
            token = "".join(c for c in letters if unicodedata.category(c) not in _INVISIBLE)
        token = token.lower()
        if token.isalpha():
            return f"{self._word(token)} "
        if token in ("-", "--"):
            return ", "
        edges = _EDGES.match(token) if len(token) <= 2 * _LONGEST_WORD else None
        if edges and not edges[2].isalpha() and (word := self._unmask(edges[2])):
            token = edges[1] + word + edges[3]
        elif edges and edges[3].startswith("**") and not edges[1] and len(edges[2]) <= 2:
            token = (self._unmask(token.rstrip(",.!?")) or edges[2]) + edges[3]
        return "".join(f"{self._part(part)} " for part in _PARTS.findall(token))

    def _part(self, part: str) -> str:
        if part in ",;:.!?()":
            return ","
        stem, mark, ending = part.partition("'")
        if not mark:
            return self._word(part)
        if part in _IRREGULAR:
            return _IRREGULAR[part]
        if ending in _CONTRACTED:
            stem = stem.removesuffix("n") if ending == "t" else stem
            return f"{self._word(stem)} {_CONTRACTED[ending]}"
        return f"{stem} is" if ending == "s" and stem in _TAKE_IS else self._word(stem)

    def _word(self, word: str) -> str:
        if _TRIPLE.search(word):
            return self._squeezed.get(_REPEATS.sub(r"\1", word), word)
        return self._respellings.get(word, word)

    def _unmask(self, core: str) -> str | None:
        """The watched word behind `id1ot`, `i.d.i.o.t` or `id*ot`."""
        if not re.search("[a-z]", core) or "'" in core or len(core) < 3:
            return None
        for letters in (core, core.replace("1", "l")):
            word = self._word(re.sub("[-._]", "", letters.translate(_LEET)))
            if word in self._watched or " " in word:
                return word
        masked = core.translate(_LEET)
        if len(masked) <= 3 or not re.fullmatch("[a-z]+[*#]+[a-z*#]*", masked):
            return None
        found = re.search(f"^{re.sub('[*#]', '[a-z]', masked)}$", self._lines, re.M)
        return found[0] if found else None

    def _join_letters(self, run: re.Match[str]) -> str:
        """Find the watched words in `i d i o t`."""
        letters = run[0].replace(" ", "")
        plain = letters.translate(_LEET)
        words, start = [], 0
        while start < len(letters):
            ends = range(min(len(letters), start + 14), start + 2, -1)
            end = next((end for end in ends if plain[start:end] in self._watched), None)
            words.append(plain[start:end] if end else letters[start])
            start = end or start + 1
        return f" {' '.join(words)}"
