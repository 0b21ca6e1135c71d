"""The config's masking rules, applied to text and to anything that holds text."""

import copy
import hmac
import logging
import re
from bisect import bisect_right
from collections.abc import Sequence
from fnmatch import translate
from functools import lru_cache
from itertools import accumulate
from typing import Any

import pyarrow as pa

from otel_evals import detectors
from otel_evals.detectors.matching import RuleDetector
from otel_evals_collector.dialects.values import CUT, dumps, parsed
from otel_evals_collector.ingest.batch import Row
from otel_evals_collector.ingest.config import Masking
from otel_evals_collector.ingest.records import Attributes

log = logging.getLogger(__name__)

MASKED = "[MASKED]"
MAX_DEPTH = 100
MAX_NAMED_CHARS = 4096
MAX_SHORT_CHARS = 48
MAX_KEPT_NAME_CHARS = 256
MIN_FOUND_CHARS = 6  # rules of the types `pii` and `secrets` find nothing shorter

_SPAN_TEXTS = (
    *("project", "name", "kind", "error", "input", "output", "messages", "tool_calls"),
    *("documents", "tags", "model", "provider", "policy", "stop_reason", "attributes"),
)
_SPAN_IDS = ("session_id", "user_id", "response_id")
_SCORE_TEXTS = ("project", "name", "label", "reasoning", "error", "evaluator", "rule")
_SCORE_JSON = ("metadata", "evaluator_options")
# Span events that each hold a piece of a stream. The span's output has the whole of it.
_CHUNK_EVENTS = "mlflow.chunk.item."
# A pseudonym has no digits, so that no rule takes it for a number.
_AS_LETTERS = str.maketrans("0123456789", "ghijklmnop")
_PSEUDONYM = re.compile("masked-[a-p]{24}")
_GENERATED = re.compile("[0-9a-f-]{1,36}")
_ESCAPE = re.compile(r"\\[nrt]")

Match = tuple[int, int, str]  # start, end, replacement


def finder_for(rule: Masking) -> RuleDetector | None:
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
        self._rules = [(finder, rule) for rule in rules if (finder := finder_for(rule))]
        self._patterns = [(finder, rule) for finder, rule in self._rules if rule.pattern]
        self._custom = [(f, rule) for f, rule in self._rules if rule.pattern or rule.keywords]
        self._kept_name = lru_cache(maxsize=8192)(self.text)  # the same in every request
        self._keys = [
            (re.compile("|".join(map(translate, rule.keys)), re.IGNORECASE), rule.replacement)
            for rule in rules
            if rule.keys
        ]
        self.finders = [finder for finder, _ in self._rules]
        self._known: dict[str | tuple[str, str], str] | None = None

    def remembering(self) -> "Masker":
        """A masker for one request. A prompt stands in many places there, and is searched once."""
        if not self.active:
            return self
        twin = copy.copy(self)
        twin._known = {}
        return twin

    def text(self, text: str, depth: int = 0) -> str:
        """`text` with each match replaced. JSON is masked value by value, and stays JSON."""
        if not self.active:
            return text
        known = {} if self._known is None else self._known
        if (masked := known.get(text)) is None:
            masked = known[text] = self._text(text, depth)
        return masked

    def json(self, text: str) -> str:
        """JSON text, masked and still valid."""
        masked = self.text(text)
        return masked if masked == text or parsed(masked) is not masked else dumps(masked)

    def value(self, value: Any, depth: int = 0) -> Any:
        """A copy of a JSON-like value with its keys, texts and whole numbers masked."""
        if not self.active:
            return value
        if isinstance(value, str):
            return self.text(value, depth)
        if isinstance(value, (dict, list)) and depth > MAX_DEPTH:
            return CUT
        if isinstance(value, dict):
            masked: dict[str, Any] = {}
            for key, item in self.without_keys(value).items():
                key = str(key)
                is_plain = len(key) < MAX_KEPT_NAME_CHARS and key[:1].isalpha()
                name = self._kept_name(key) if is_plain else self.text(key, depth)
                name = f"{name} {len(masked)}" if name in masked else name
                masked[name] = self._field(key, item, depth + 1)
            return masked
        if isinstance(value, list):
            return self._joined([self.value(item, depth + 1) for item in value])
        if (digits := _digits(value)) and (hidden := self.text(digits)) != digits:
            return hidden
        return value

    def parts(self, record: dict[str, Any], *keys: str) -> dict[str, Any]:
        """Mask these values of a record. Its keys are OTLP's own, which no rule is about."""
        return record | {key: self.value(record[key]) for key in keys}

    def hides(self, key: str) -> bool:
        return any(keys.match(key) for keys, _ in self._keys)

    def without_keys(self, attributes: Attributes) -> Attributes:
        for keys, replacement in self._keys:
            hidden = MASKED if replacement is None else replacement
            attributes = {k: hidden if keys.match(str(k)) else v for k, v in attributes.items()}
        return attributes

    def identity(self, sent: str | None) -> str | None:
        """An id that a rule matches becomes a pseudonym, so that two users do not become one."""
        if sent is None or self.text(sent) == sent or _PSEUDONYM.fullmatch(sent):
            return sent
        return self.pseudonym(sent)

    def pseudonym(self, sent: str) -> str:
        digest = hmac.new(self._secret, sent.encode(), "sha256").hexdigest()
        return "masked-" + digest[:24].translate(_AS_LETTERS)

    def span(self, row: Row) -> None:
        """Mask a span's row in place, before its JSON columns are written out."""
        for column in _SPAN_TEXTS:
            if column in row:
                row[column] = self.value(row[column])
        for column in _SPAN_IDS:
            if column in row:
                row[column] = self.identity(row[column])
        if "events" in row:
            row["events"] = [self._event(event) for event in row["events"]]
        if "experiment_id" in row:
            row["experiment_id"] = self._unless_generated(row["experiment_id"])

    def score(self, row: Row) -> Row:
        if not self.active:
            return row
        masked: Row = {c: self.text(row[c]) for c in _SCORE_TEXTS if row.get(c)}
        masked |= {c: self.json(row[c]) for c in _SCORE_JSON if row.get(c)}
        if version := row.get("evaluator_version"):
            masked["evaluator_version"] = self._unless_generated(version)
        return row | masked | {"session_id": self.identity(row.get("session_id"))}

    def scores(self, rows: pa.Table) -> pa.Table:
        if not self.active:
            return rows
        masker = self.remembering()
        return pa.Table.from_pylist([masker.score(row) for row in rows.to_pylist()], rows.schema)

    def _unless_generated(self, text: str) -> str:
        """The library's own ids and hashes are links, which a match by chance would break."""
        return text if _GENERATED.fullmatch(text) else self.text(text)

    def _event(self, event: dict[str, Any]) -> dict[str, Any]:
        if event["name"].startswith(_CHUNK_EVENTS):
            event = event | {"attributes": dict.fromkeys(event["attributes"], MASKED)}
        return self.parts(event, "name", "attributes")

    def _joined(self, items: list[Any]) -> list[Any]:
        """A list of texts may be a generator's chunks, with a value split across them."""
        if len(items) < 2 or any(type(item) is not str for item in items):
            return items
        starts = [0, *accumulate(map(len, items))]
        within: dict[int, list[Match]] = {}
        for start, end, replacement in _matches(self._rules, "".join(items)):
            first, last = (bisect_right(starts, at) - 1 for at in (start, end - 1))
            for at in range(first, last + 1) if first < last else ():
                match = max(start - starts[at], 0), end - starts[at], replacement * (at == first)
                within.setdefault(at, []).append(match)
        return [
            _replaced(item, within[at]) if at in within else item for at, item in enumerate(items)
        ]

    def _rules_for(self, text: str) -> list[tuple[RuleDetector, Masking]]:
        return self._rules if len(text) >= MIN_FOUND_CHARS else self._custom

    def _text(self, text: str, depth: int) -> str:
        value = parsed(text)
        if value is text:
            return _replaced(text, _matches(self._rules_for(text), text))
        masked = self.value(value, depth + 1)
        written, rules = dumps(masked), self._patterns  # these may reach across several values
        if masked == value:
            if written.count(":") != text.count(":"):  # parsing dropped a repeated key's value
                rules = self._rules
            written = text
        return _replaced(written, _matches(rules, written))

    def _field(self, key: str, item: Any, depth: int) -> Any:
        """A value's name may be what gives it away, as with `password`."""
        masked = self.value(item, depth)
        if type(masked) is list:  # as a header's values are
            return [self._named(key, each) for each in masked]
        return self._named(key, masked)

    def _named(self, key: str, masked: Any) -> Any:
        text = masked if isinstance(masked, str) else _digits(masked)
        if not text or len(text) > MAX_NAMED_CHARS:
            return masked
        is_prose = len(text) > MAX_SHORT_CHARS and " " in text
        rules = self._patterns if is_prose else self._rules_for(text)
        if not rules or parsed(text) is not text:
            return masked
        known = {} if self._known is None else self._known
        if (hidden := known.get((key, text))) is None:
            lead = f'"{key[-64:]}": "'
            found = _matches(rules, f'{lead}{text}"')
            within = [(max(s - len(lead), 0), e - len(lead), r) for s, e, r in found]
            hidden = _replaced(text, [m for m in within if m[1] > 0 and m[0] < len(text)])
            known[key, text] = hidden
        return masked if hidden == text else hidden


def _digits(value: Any) -> str | None:
    is_whole = type(value) is int or (type(value) is float and value.is_integer())
    return str(int(value)) if is_whole else None


def _matches(rules: Sequence[tuple[RuleDetector, Masking]], text: str) -> list[Match]:
    if not rules:
        return []
    # In JSON that was cut off, or a repr, the `n` of `\n` would hide where a value begins.
    unescaped = _ESCAPE.sub("  ", text) if "\\" in text else text
    try:
        return [
            (
                f.start,
                f.end,
                f"[{f.kind.upper()}]" if rule.replacement is None else rule.replacement,
            )
            for finder, rule in rules
            for version in {text, unescaped}
            for f in finder.find(version)
        ]
    except TimeoutError:
        log.warning("A masking pattern ran out of time, so a whole text was masked.")
        return [(0, len(text), MASKED)]


def _replaced(text: str, matches: list[Match]) -> str:
    pieces, done = [], 0
    for start, end, replacement in sorted(matches, key=lambda match: (match[0], -match[1])):
        if start >= done:
            pieces += [text[done:start], replacement]
        done = max(done, end)
    return "".join(pieces) + text[done:] if pieces else text
