"""Recognising credentials: by their names, by their place in a text, and by having met them."""

from __future__ import annotations

import re
from functools import lru_cache

REDACTED = "[redacted]"

_NAME = re.compile(
    r"(^|_)(passw(or)?d|pwd|passphrase|secret|authori[sz]ation|credentials?|cookies?|bearer|jwt)(_|$)"
    r"|(api|access|private|secret|signing|encryption|subscription|license|master)_?keys?$"
    r"|(^|_)(openai|anthropic|azure|aws|auth|session|client|account|app|ssh)_keys?$|auth_header$"
    r"|(^|_)(auth|creds|dsn|connection_string|database_url)$|(password|secret)s?$"
    r"|(^|_)(db|user|smtp|admin)_pass$|(access|refresh|auth|api)_tokens$"
    r"|(?<!eos_)(?<!bos_)(?<!pad_)(?<!max_)(?<!per_)(?<!stop_)(?<!first_)token$"
)
_WORD_BREAK = re.compile(r"(?<=[a-z0-9])(?=[A-Z])|[^A-Za-z0-9]+")
_QUERY_NAMES = ("key", "sig", "signature", "x-amz-signature", "x-goog-signature")

_LABEL = re.compile(r"""(?<![\w-])([\w-]{2,50}+)(["']?) ?([:=]) ?""")
_QUOTED = re.compile(r"""b?(["'])((?:(?!\1)[^\\\n]|\\.)*+)""")
_BARE = re.compile(r"""(?:(?i:bearer|basic|token) )?()([^\s,;&)}\]"']++)""")
_LINE = re.compile(r"""()([^\n"']++)""")
_URL_PASSWORD = re.compile(r"(://[^\s/:@]*+:)[^\s/\"']+(?=@)")
_KEY_SHAPE = re.compile(r"\b(?:Bearer (?=[^\s\d]{0,20}\d)[\w.~+/=-]{6,}|sk-[\w-]{12,})")

# JSON, a URL, a header's line or a setting: a string that is not prose.
is_structured = re.compile(
    r'[{\[]\s*["{]|[\w+.-]{1,50}+(?:://\S++|=\S++|: \S++(?: \S++)?)$|Bearer \S++$|(?i:cookie): '
).match

_GETTER = re.compile(r"_?(get|fetch|load|read|create|generate|issue|refresh)_")
_REMEMBERED = 32


@lru_cache(maxsize=4096)
def is_credential(name: str) -> bool:
    return bool(_NAME.search(_WORD_BREAK.sub("_", name).strip("_0123456789").lower()))


def labels_credential(label: object) -> bool:
    """Whether a value, such as the first of a header's two parts, is a credential's name."""
    if isinstance(label, bytes):
        label = label[:50].decode(errors="replace")
    return isinstance(label, str) and len(label) < 50 and " " not in label and is_credential(label)


def gives_credential(function: str, result: str) -> bool:
    """Whether a result comes from a function such as `get_api_key`, and is no sentence."""
    return is_credential(function) and bool(_GETTER.match(function)) and " " not in result


def is_key_like(text: str | bytes) -> bool:
    """Whether a text is unlikely to be an ordinary word or number."""
    return len(text) >= 16 or (len(text) >= 6 and not (text.isalpha() or text.isdigit()))


def redact(text: str) -> str:
    """The text without URLs' passwords, bearer tokens, and values labelled as credentials."""
    kept, done = [], 0
    for label in _LABEL.finditer(text):
        name, quote, sign = label.groups()
        start = label.start()
        in_query = text[start - 1 : start] in ("?", "&") and name.lower() in _QUERY_NAMES
        if start < done or not (in_query or is_credential(name)):
            continue
        value = _QUOTED.match(text, label.end())
        if value is None and not quote:
            is_list = name.lower().endswith("cookie") and sign == ":"
            value = (_LINE if is_list else _BARE).match(text, label.end())
            # "Invalid token: expired" is a sentence.
            if value and sign == ":" and " " not in value[0] and not is_key_like(value[2]):
                continue
        if value:
            kept += [text[done : value.start(2)], REDACTED]
            done = value.end(2)
    text = "".join([*kept, text[done:]])
    return _KEY_SHAPE.sub(REDACTED, _URL_PASSWORD.sub(rf"\1{REDACTED}", text))


class Met(list[str]):
    """The latest credentials that one trace has met by name, to be hidden under any other."""

    __slots__ = ()

    def note(self, name: object, value: object) -> None:
        # A short token is as often a piece of a model's answer.
        if (
            isinstance(value, str)
            and (12 if str(name).endswith("token") else 4) <= len(value) <= 10_000
        ):
            secret = value.strip().removeprefix("Bearer ")
            if secret and secret not in self:
                self.append(secret)
                del self[:-_REMEMBERED]

    def hide(self, text: str, *, words_too: bool = False) -> str:
        """A password that is a common word is left in prose, which would be garbled without it."""
        for secret in self[:]:
            if secret in text and (words_too or is_key_like(secret)):
                text = text.replace(secret, REDACTED)
        return text
