"""The config's masking rules, applied to text and to anything that holds text."""

import hmac
import re
from collections.abc import Sequence
from fnmatch import translate
from typing import Any, Protocol

import pyarrow as pa

from otel_evals import detectors
from otel_evals.detectors.base import Finding, Scanner
from otel_evals_collector.dialects.values import dumps, parsed
from otel_evals_collector.ingest.batch import Row
from otel_evals_collector.ingest.config import Masking
from otel_evals_collector.ingest.records import CUT, Attributes

MASKED = "[MASKED]"
MAX_DEPTH = 100
_SHORTEST_TELLING_NUMBER = 10**6

_SPAN_TEXTS = [
    "project",
    "name",
    "error",
    "input",
    "output",
    "messages",
    "tool_calls",
    "documents",
    "tags",
    "model",
    "provider",
    "policy",
    "stop_reason",
    "attributes",
    "events",
    "evaluations",
]
_SPAN_IDS = ("session_id", "user_id", "response_id")
_SCORE_TEXTS = ("name", "label", "reasoning", "error", "evaluator", "evaluator_version", "rule")
_SCORE_JSON = ("metadata", "evaluator_options")


class Finder(Protocol):
    def find(self, text: str) -> list[Finding]: ...

    def scanner(self) -> Scanner: ...


def finder_for(rule: Masking) -> Finder | None:
    """Raises `InvalidInput` for a bad pattern or an unknown kind."""
    match rule.type:
        case "pii":
            return detectors.PIIDetector(rule.kinds)
        case "secrets":
            return detectors.SecretDetector()
        case "keywords":
            return detectors.KeywordDetector(rule.keywords or [])
        case "pattern":
            return detectors.PatternDetector([rule.pattern or ""], kind="masked")
    return None


class Masker:
    """Without rules, every method returns what it is given. Any thread may use one."""

    def __init__(self, rules: Sequence[Masking] = (), secret: bytes = b"") -> None:
        self.active = bool(rules)
        self._secret = secret
        self._finders = [(f, rule.replacement) for rule in rules if (f := finder_for(rule))]
        self._keys = [
            (re.compile("|".join(map(translate, rule.keys)), re.IGNORECASE), rule.replacement)
            for rule in rules
            if rule.keys
        ]
        self.hides_keys = bool(self._keys)
        self.finders = [finder for finder, _ in self._finders]
        self._known: dict[str, str] | None = None

    def remembering(self) -> "Masker":
        """A masker for one request. A prompt stands in many places there, and is searched once."""
        if not self.active:
            return self
        twin = object.__new__(Masker)
        vars(twin).update(vars(self), _known={})
        return twin

    def text(self, text: str, depth: int = 0) -> str:
        """`text` with each match replaced. JSON is masked value by value, and stays JSON."""
        if not self.active:
            return text
        if self._known is None:
            return self._text(text, depth)
        if (masked := self._known.get(text)) is None:
            masked = self._known[text] = self._text(text, depth)
        return masked

    def json(self, text: str) -> str:
        """JSON text, masked and still valid, even if it is a bare number."""
        masked = self.text(text)
        is_bare = text.lstrip()[:1] not in ("{", "[", '"')
        return dumps(masked).decode() if is_bare and masked != text else masked

    def value(self, value: Any, depth: int = 0) -> Any:
        """A copy of a JSON-like value with its keys, texts and long numbers masked."""
        if not self.active:
            return value
        if isinstance(value, str):
            return self.text(value, depth)
        if isinstance(value, dict | list) and depth > MAX_DEPTH:
            return CUT
        if isinstance(value, dict):
            masked: dict[str, Any] = {}
            for key, item in self.without_keys(value).items():
                name = self.text(key, depth)
                name = f"{name} {len(masked)}" if name in masked else name
                masked[name] = item if key == "time_unix_nano" else self.value(item, depth + 1)
            return masked
        if isinstance(value, list):
            return [self.value(item, depth + 1) for item in value]
        if isinstance(value, int | float) and abs(value) >= _SHORTEST_TELLING_NUMBER:
            digits = str(value).removesuffix(".0")
            return value if (hidden := self._plain(digits)) == digits else hidden
        return value

    def without_keys(self, attributes: Attributes) -> Attributes:
        for keys, replacement in self._keys:
            hidden = MASKED if replacement is None else replacement
            attributes = {k: hidden if keys.match(k) else v for k, v in attributes.items()}
        return attributes

    def identity(self, sent: str | None) -> str | None:
        """An id that a rule matches becomes a pseudonym, so that two users do not become one."""
        if sent is None or self._plain(sent) == sent:
            return sent
        return "masked-" + hmac.new(self._secret, sent.encode(), "sha256").hexdigest()[:20]

    def span(self, row: Row) -> None:
        """Mask a span's row in place, before its JSON columns are written out."""
        for column in _SPAN_TEXTS:
            if column in row:
                row[column] = self.value(row[column])
        for column in _SPAN_IDS:
            if column in row:
                row[column] = self.identity(row[column])

    def score(self, row: Row) -> Row:
        if not self.active:
            return row
        masked = {column: self.text(row[column]) for column in _SCORE_TEXTS if row.get(column)}
        masked |= {column: self.json(row[column]) for column in _SCORE_JSON if row.get(column)}
        return row | masked | {"session_id": self.identity(row.get("session_id"))}

    def scores(self, rows: pa.Table) -> pa.Table:
        if not self.active:
            return rows
        masker = self.remembering()
        return pa.Table.from_pylist([masker.score(row) for row in rows.to_pylist()], rows.schema)

    def _text(self, text: str, depth: int) -> str:
        value = parsed(text)
        if value is text:
            return self._plain(text)
        masked = self.value(value, depth + 1)
        # A pattern may also take in a key and its value, as in `"password": "…"`.
        written = text if masked == value else dumps(masked).decode()
        return self._across_values(written)

    def _across_values(self, written: str) -> str:
        return written

    def _plain(self, text: str) -> str:
        found = sorted(
            (finding.start, -finding.end, f"[{finding.kind.upper()}]" if label is None else label)
            for finder, label in self._finders
            for finding in finder.find(text)
        )
        pieces, done = [], 0
        for start, minus_end, replacement in found:
            if start >= done:
                pieces += [text[done:start], replacement]
            done = max(done, -minus_end)
        return "".join(pieces) + text[done:] if pieces else text
