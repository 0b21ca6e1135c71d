"""Personal identifiers that have a recognisable shape."""

import ipaddress
import re
from collections.abc import Iterable, Sequence

from otel_evals.detectors import numbers
from otel_evals.detectors.matching import Rule, RuleDetector, Span, before
from otel_evals.detectors.secrets import PLAIN_WORDS, secret_rules
from otel_evals.errors import InvalidInput

# Latin, Greek and Cyrillic. Scripts written without spaces are left out, or an address would
# swallow the sentence around it.
_ALNUM = "A-Za-z0-9\u00c0-\u00d6\u00d8-\u00f6\u00f8-\u024f\u0370-\u04ff"
_EMAIL = (
    rf"[{_ALNUM}_][{_ALNUM}_.%+'-]{{0,63}}+@(?:[{_ALNUM}-]{{1,63}}+\.){{1,8}}"
    rf"([A-Za-z\u0400-\u04ff]{{2,24}}+)"
)
_FILE_ENDINGS = frozenset({"png", "jpg", "jpeg", "gif", "svg", "webp", "js", "css", "service"})
_GIT_USER = re.compile(r"(?<![\w.+-])git\Z")
_NOT_AN_ADDRESS = re.compile(
    r"""(?:\b(?:version|ver|v|release|build|firmware|revision|rev|section|clause|chapter|paragraph
        |step|patch|driver|sdk|oid|(?:upgrade|update|downgrade)d?\ (?:to|from))s?
        (?:\ number)?(?:\ is|\ was|\ to|\ from)?[\s.:=_*"'`(]{0,6}
        (?:[0-9.]{3,15},?\ (?:and\ |or\ |to\ )?)?
        |[=~<>]=\ ?|§\ ?|[a-z]-|(?:chrome|edg|safari)/)\Z""",
    re.IGNORECASE | re.VERBOSE,
)


def _email(match: re.Match[str]) -> Span | None:
    user = match[0].partition("@")[0]
    if match[1].lower() in _FILE_ENDINGS or _GIT_USER.search(before(match, 3) + user):
        return None
    return None if re.search(r"://[^\s/@]*:[^\s/@]*\Z", before(match, 80)) else match.span()


def _iban(match: re.Match[str]) -> Span | None:
    from stdnum import iban

    # Words after an IBAN look like more of its groups, so it may end at any space.
    ends = [gap.start() for gap in re.finditer(r"[^0-9A-Za-z]|\Z", match[0])]
    for end in reversed(ends):
        compact = re.sub("[^0-9A-Za-z]", "", match[0][:end])
        if len(compact) >= 15 and iban.is_valid(compact, check_country=False):
            return match.start(), match.start() + end
    return None


def _ip_address(match: re.Match[str]) -> Span | None:
    text = match[0]
    try:
        address = ipaddress.ip_address(text)
    except ValueError:
        return None
    if address.is_loopback or address.is_unspecified or text.startswith(("255.", "0.")):
        return None
    if address.version == 4:
        return None if _NOT_AN_ADDRESS.search(before(match, 48)) else match.span()
    # Slices (`a[1::2]`) and scopes (`Face::add`) are valid addresses too.
    return match.span() if re.match(r"(?=\w*\d)\w{4}:|::ffff:\d", text) and len(text) > 6 else None


_RULES = (
    Rule("email", _EMAIL, _email, re.compile("@")),
    Rule(
        "iban",
        rf"(?<![0-9A-Za-z])[A-Za-z]{{2}}[0-9]{{2}}(?:(?:{numbers.SPACE}|-)?[0-9A-Za-z]{{4}}){{2,7}}"
        rf"(?:(?:{numbers.SPACE}|-)?[0-9A-Za-z]{{1,3}})?(?![0-9A-Za-z])",
        _iban,
        re.compile("[0-9](?<=[A-Za-z]{2}.)[0-9]"),
    ),
    Rule(
        "ip_address",
        r"[0-9](?<![0-9A-Za-z].)(?<![0-9]\..)[0-9]{0,2}(?:\.[0-9]{1,3}){3}(?![0-9A-Za-z]|\.[0-9])",
        _ip_address,
        re.compile(r"\.[0-9]{1,3}\.[0-9]"),
    ),
    Rule(
        "ip_address",
        r"(?<![0-9A-Za-z])(?<![0-9a-fA-F:]:)(?:[0-9A-Fa-f]{0,4}+:){2,7}"
        r"(?:[0-9]{1,3}(?:\.[0-9]{1,3}){3}|[0-9A-Fa-f]{1,4}+)(?![0-9A-Za-z]|:[0-9A-Fa-f])",
        _ip_address,
        re.compile(":[0-9A-Fa-f]{0,4}:"),
    ),
    numbers.CARD,
    numbers.SSN,
    numbers.PHONE,
    *secret_rules("api_key"),
)

PII_KINDS = ("email", "phone", "credit_card", "ssn", "iban", "ip_address", "api_key")


class PIIDetector(RuleDetector):
    """Finds the identifiers of the given `kinds`, by default all of `PII_KINDS`.

    >>> PIIDetector(["email"]).find("Write to ada@example.com.")
    [Finding(kind='email', start=9, end=24)]
    """

    plain = PLAIN_WORDS
    folds = True

    def __init__(self, kinds: Iterable[str] | None = None) -> None:
        self.kinds = PII_KINDS if kinds is None else checked_kinds(kinds, PII_KINDS)
        super().__init__([rule for rule in _RULES if rule.kind in self.kinds])


def checked_kinds(kinds: Iterable[str], known: Sequence[str]) -> tuple[str, ...]:
    chosen = (kinds,) if isinstance(kinds, str) else tuple(kinds)
    unknown = [kind for kind in chosen if kind not in known]
    if unknown or not chosen:
        problem = f"{unknown[0]!r} is no kind of PII" if unknown else "No kind of PII is chosen"
        raise InvalidInput(f"{problem}. Choose from {', '.join(known)}.")
    return chosen
