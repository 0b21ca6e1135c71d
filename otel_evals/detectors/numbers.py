"""Telling card, phone and social security numbers from the other numbers in a text."""

import re

from otel_evals.detectors.matching import Rule, Span, before

# Models often write no-break spaces and hyphens inside numbers.
SPACE = "[ \u00a0\u2009\u202f]"
_DASH = "[-\u2010-\u2013]"
_GAP = f"(?:{SPACE}?{_DASH}{SPACE}?|{SPACE}{{1,2}}|[.\n])"
_SEVEN_DIGITS = re.compile(r"[0-9](?:[^0-9A-Za-z,=*]{0,3}+[0-9]){6}")
_GROUPS = re.compile("[0-9]+")
_WORD = re.compile("[A-Za-z]")

# Each pattern takes its first character before it looks behind, so that `re` can skip to one.
# In a row of small numbers, only the first can begin an identifier.
_FIRST_DIGIT = (
    rf"[0-9](?<![0-9A-Za-z].)(?<![0-9](?:\.|{_DASH}).)"
    r"(?:(?<![0-9] .)|(?=[0-9]{2}|[-.][0-9]{3}))"
)
_END = rf"(?![0-9A-Za-z]|(?:\.|{_DASH})[0-9])"

_REFERENCE = re.compile(
    r"""(?:\b(?:order|invoice|tracking|ticket|case|ref|reference|confirmation|serial|sku|part|model
        |item|product|isbn(?:-1[03])?|ean|upc|imei|transaction|receipt|booking|shipment|parcel|claim
        |batch|lot|build|version|error|timestamp|patent|doi|id|po|rma)
        (?:[ _]?(?:number|no\.?|num|id|code))?(?:\ is|\ was)?[\s:=\#*"'`]{0,5}|[$€£¥₹]\ ?)\Z""",
    re.IGNORECASE | re.VERBOSE,
)
_CARD_CUE = re.compile(r"card|\b(?:cc|visa|amex|maestro|debit|credit|pan)\b", re.IGNORECASE)
_SSN_CUE = re.compile(r"\b(?:ssn|ss#|social|itin|taxpayer)", re.IGNORECASE)
_PHONE_CUE = re.compile(
    r"""(?:phone|\b(?:tel|tél|tele?f|teléfono|mobile?|móvil|cell|fax|desk|call|dial|ring|sms
        |whatsapp|hotline|landline|texts?(?!=)|contact|reach|messages?|answering
        |(?:my|his|her|their|our)\ number)
        (?:s|ed|ing|on)?(?![a-z])|电话|手机|電話)
        (?:[^0-9.!?=]{0,24}\b(?:at|on|to|is|was|me|us|numbers?|no|at\ number))?
        [\s.:：=\#*"'`(是-]{0,6}\Z""",
    re.IGNORECASE | re.VERBOSE,
)
_QUANTITY = "(?i:times|people|users|units|dollars|euros|bytes|records|rows|tokens|seconds|ms)"
_LINE_NAME = "(?i:office|fax|mobile|cell|home|work|phone)"

# A network's first digits, with the lengths that it issues.
_ISSUED = re.compile(
    r"4(?:\d{12}|\d{15}|\d{18})|(?:5[0-8]|2[2-7]|6\d|8[12])\d{14}|(?:35|6[0245])\d{14,17}"
    r"|3[47]\d{13}|3[0689]\d{12}"
)
_CARD_GROUPS = re.compile(r"(?:4 ){2,4}[1-4]|4 6 [45]|4 4 5|8 8|6 13|\d\d")
_DATE = re.compile(
    r"(?:19|20)\d\d([-.])[01]?\d\1[0-3]?\d\b|[0-3]?\d([-.])[0-3]?\d\2(?:19|20)\d\d\b"
    r"|(?:1[89]|20)\d\d ?\D ?(?:1[89]|20)\d\d$"
)
_NORTH_AMERICAN = re.compile(
    rf"(?:(?:00)?1\D)?(?:\(\d{{3}}\)\D?\d{{3}}\D|\d{{3}}(?:{_DASH}|\.)\d{{3}}(?:{_DASH}|\.)"
    rf"|[2-9]\d\d{SPACE}[2-9]\d\d(?:{_DASH}|{SPACE}(?!\d\d00)))\d{{4}}"
)
_TRUNK_PREFIX = re.compile(r"(?:0[1-9]\d{0,3}|00[1-9]\d{0,2}|\(\d{2,5}\))(?:\D{0,3}\d{2,8})+")


def _luhn(digits: str) -> bool:
    from stdnum import luhn

    return bool(luhn.is_valid(digits))


def _card(match: re.Match[str]) -> Span | None:
    lead = before(match, 48)
    named = _WORD.search(lead) and _CARD_CUE.search(lead)
    if not named and not match[0][:4].isdigit():
        return None
    groups = list(_GROUPS.finditer(match.string, *match.span()))
    # An expiry date or a security code may follow, so shorter runs of the groups are tried too.
    for count in range(len(groups), 0, -1):
        digits = "".join(group[0] for group in groups[:count])
        if len(digits) < 12:
            break
        sizes = " ".join(str(len(group[0])) for group in groups[:count])
        usual = _CARD_GROUPS.fullmatch(sizes)
        if named:
            likely = len(digits) <= 19 and bool(usual or _ISSUED.fullmatch(digits))
        else:
            likely = bool(usual and _ISSUED.fullmatch(digits)) and not _REFERENCE.search(lead)
        if likely and len(set(digits)) > 1 and _luhn(digits):
            return match.start(), groups[count - 1].end()
    return None


def _ssn(match: re.Match[str]) -> Span | None:
    digits = "".join(_GROUPS.findall(match[0]))
    if digits[:3] in ("000", "666") or digits[3:5] == "00" or digits[5:] == "0000":
        return None
    lead = before(match, 48)
    if _SSN_CUE.search(lead):
        return match.span()
    dashed = len(re.findall(_DASH, match[0])) == 2
    return match.span() if dashed and digits[0] != "9" and not _REFERENCE.search(lead) else None


def _dialable(digits: str) -> bool:
    import phonenumbers

    try:
        number = phonenumbers.parse(f"+{digits}")
    except phonenumbers.NumberParseException:
        return False
    return phonenumbers.is_possible_number_with_reason(number) == 0


def _phone(match: re.Match[str]) -> Span | None:
    start = match.start()
    lead = before(match, 56)
    unmarked = match[0][0] not in "+(0" and not match[2]
    if unmarked and lead[-2:-1].isdigit() and not _NORTH_AMERICAN.match(match[0]):
        return None
    groups = list(_GROUPS.finditer(match.string, *match.span(1)))
    # The groups may run on into another number, so shorter runs of them are tried too.
    for count in range(len(groups), 0, -1):
        whole = count == len(groups)
        end = groups[count - 1].end()
        if not whole and not match.string[end].isspace():
            continue
        digits = "".join(group[0] for group in groups[:count])
        if len(digits) < 7:
            break
        number = match.string[start:end]
        if len(digits) > 15 or _DATE.match(number) or (whole and match[3]):
            continue
        if number.startswith(("+", "(+")):
            likely = not re.fullmatch(r"\+\d+\.\d+|\+ \d+", number) and _dialable(digits)
        elif _REFERENCE.search(lead):
            return None
        elif _NORTH_AMERICAN.fullmatch(number):
            likely = True
        elif re.match(r"00[1-9]\d{0,2}[ (-]", number) and not lead[-2:-1].isdigit():
            likely = _dialable(digits[2:]) or _PHONE_CUE.search(lead) is not None
        elif not whole or len(digits) > 13 or re.fullmatch(r"\d+\.\d+|(\d{1,3}\.){3}\d+", number):
            likely = False
        elif _PHONE_CUE.search(lead) or (match[2] and count > 1):
            likely = True
        else:
            likely = (
                count > 1
                and 9 <= len(digits) <= 13
                and _TRUNK_PREFIX.fullmatch(number) is not None
                and (count < 6 and len(set(digits)) > 2)
                and not re.search(r"[0-9)] ?[-+*/=]? ?\Z", lead)
                and not re.search(r" - |^\d{5}-\d{4}$|^\d{3}-\d\d-\d{4}$", number)
            )
        if likely:
            return start, match.end() if whole else end
    return None


CARD = Rule(
    "credit_card",
    rf"{_FIRST_DIGIT}(?:{_GAP}?[0-9]){{11,22}}(?![0-9A-Za-z]|\.[0-9])",
    _card,
    _SEVEN_DIGITS,
)
SSN = Rule(
    "ssn",
    rf"{_FIRST_DIGIT}[0-9]{{2}}{_GAP}?[0-9]{{2}}{_GAP}?[0-9]{{4}}{_END}",
    _ssn,
    _SEVEN_DIGITS,
)
PHONE = Rule(
    "phone",
    rf"((?:[+(](?<![0-9A-Za-z)].)\+?{SPACE}?[0-9]|{_FIRST_DIGIT}(?<![A-Za-z][-_/].))"
    rf"(?:\)?(?:{SPACE}?{_DASH}{SPACE}?|{SPACE}|\.)?\(?[0-9]){{6,22}})"
    rf"(?:{SPACE}?(?:x|ext\.?){SPACE}?[0-9]{{1,6}})?{_END}"
    rf"(?:(?=[ -]\(?({_LINE_NAME})(?![a-z]| [a-z]))|(?=( ?[%=*×]\s?[0-9(]| {_QUANTITY}\b)))?",
    _phone,
    _SEVEN_DIGITS,
)
