"""Credentials: keys in vendors' published shapes, private keys, and values named as secrets."""

import re

from otel_evals.detectors.matching import Rule, RuleDetector, Span, before

# No rule here or in pii.py starts in a short word of letters alone.
_WORD = r"""[*"“]{0,2}+[A-Za-z'’]{0,15}+(?:-[A-Za-z]{1,12}+)?+[*"”,.!?;:]{0,3}+"""
PLAIN_WORDS = re.compile(rf"(?:{_WORD}\s)*+({_WORD})")

_KEY = "[A-Za-z0-9_-]"
_ALNUM = "[A-Za-z0-9]"
_VENDOR_KEYS = (
    rf"sk-{_KEY}{{16,}}+",  # OpenAI, Anthropic, OpenRouter, DeepSeek
    rf"[sr]k_(?:live|test)_{_ALNUM}{{10,}}+",  # Stripe
    rf"(?:whsec|gh[pousr]|hf|gsk|r8|npm|shpat|shpss|dop_v1|lin_api|ntn)_{_ALNUM}{{20,}}+",
    rf"(?:github_pat_|lsv2_|pcsk_|glpat-|xai-|pplx-|nvapi-|GOCSPX-|pypi-AgE){_KEY}{{20,}}+",
    rf"(?:xox[abeprs]|xapp)-[0-9]{_KEY}{{9,}}+",  # Slack
    r"A[KS]IA[A-Z0-9]{16}(?![A-Za-z0-9])",  # AWS
    rf"(?:AIza|ya29\.){_KEY}{{30,}}+",  # Google
    rf"SG\.{_KEY}{{16,32}}+\.{_KEY}{{16,}}+",  # SendGrid
    r"(?:SK|dapi|key-)[0-9a-f]{32}(?![A-Za-z0-9])",  # Twilio, Databricks, Mailgun
    rf"eyJ{_KEY}{{8,200}}+\.{_KEY}{{3,}}+(?:\.{_KEY}++)?+",  # JSON Web Tokens
)
_PRIVATE_KEY = (
    r"-----BEGIN [A-Z ]{0,20}PRIVATE KEY(?: BLOCK)?-----"
    r"(?:\s{1,8}+(?:Proc-Type|DEK-Info|Version|Comment): [^\n]{1,80}+){0,4}+"
    r"[A-Za-z0-9+/=\\\s]*+(?:-----END [A-Z ]{0,20}PRIVATE KEY(?: BLOCK)?-----)?+"
)
_VALUE = r"[A-Za-z0-9_+/.~!@#$%^&*-]"
_NAMED_VALUE = (
    r"""(?:(?<=[=:"'`])|(?<=[=:*] )|(?<=[ ]is[ ])|(?<=[Bb]earer[ ])|(?<=Basic[ ]))"""
    rf"{_VALUE}{{6,200}}+(?:={{1,2}}+)?+(?![(\[])"
)
_NAME = re.compile(
    r"""(?:(?:(pass(?:word|wd|phrase)|pwd)|secret(?:[_ -]?key)?|token|credentials?
        |(?:api|access|private|account|auth|subscription|signing|encryption)[_ -]?key)
        ["'`*\]\\]{0,3}(?:\s{0,3}(?::=|=>|[=:])|\ is:?)|bearer|authorization:\ basic)
        [\s"'`*\\]{0,5}\Z""",
    re.IGNORECASE | re.VERBOSE,
)
_PLACEHOLDER = re.compile(
    r"x{6}|\*{3}|\.{3}|your|placeholder|changeme|redacted|[_-]here\b|^[$%]|^\.{0,2}/[a-z]+/"
    r"|^(?:password|passwd|pass|pwd|secret)$",
    re.IGNORECASE,
)
_WORDS = re.compile(r"[a-z]{1,14}[0-9]{0,3}(?:[-_.][a-z]{1,14}[0-9]{0,3}){2,}")
_DIGIT = re.compile("[0-9]")
_LETTER = re.compile("[A-Za-z]")


def _vendor_key(match: re.Match[str]) -> Span | None:
    key = match[0]
    return None if _PLACEHOLDER.search(key[:24]) or _WORDS.fullmatch(key) else match.span()


def _named_value(match: re.Match[str]) -> Span | None:
    value = match[0].rstrip(".*")
    if not _DIGIT.search(value) or not (name := _NAME.search(before(match, 32))):
        return None
    if _PLACEHOLDER.search(value):
        return None
    if not name[1] and (len(value) < 16 or _WORDS.fullmatch(value) or not _LETTER.search(value)):
        return None
    if name[1] and re.fullmatch(r"[0-9]{1,2}-[0-9a-z-]+", value):  # "a password is 12-character"
        return None
    return match.start(), match.start() + len(value)


def _url_password(match: re.Match[str]) -> Span | None:
    return None if _PLACEHOLDER.search(match[1]) else match.span(1)


def secret_rules(kind: str) -> list[Rule]:
    return [
        Rule(
            kind,
            rf"(?<!{_KEY})(?:{'|'.join(_VENDOR_KEYS)})",
            _vendor_key,
            re.compile(r"[-_.AJKi](?:(?<=[-_.])[\w-]{9}|(?<=[AJKi])[A-Z0-9a-f]{16}|(?<=eyJ)|Iza)"),
        ),
        Rule(kind, _PRIVATE_KEY, hint=re.compile("-----BEGIN")),
        Rule(kind, r"://[\w.%-]{0,64}+:([^\s@/<>{}]{1,128}+)@", _url_password, re.compile("://")),
        Rule(kind, _NAMED_VALUE, _named_value, _DIGIT),
    ]


class SecretDetector(RuleDetector):
    """Finds API keys, tokens, private keys and passwords, as findings of the kind `secret`."""

    plain = PLAIN_WORDS

    def __init__(self) -> None:
        super().__init__(secret_rules("secret"))
