import pytest

from otel_evals.detectors import PIIDetector, SecretDetector
from otel_evals.errors import InvalidInput

# Put together here, so that no scanner of repositories takes this file for a leak.
BODY = "Zq8Xw3Lm9Tb2Vc7Nd4Kf6Hg1Js5Rp0Ya"
FOUND = [
    ("email", "Write to «ada.l+news@mail.example.co.uk»."),
    ("email", "<«o'brien@example.ie»>"),
    ("email", "'«josé@bücher.de»'"),
    ("email", "**«ada@example.com»**"),
    ("email", "请联系«ada@example.com»谢谢"),
    ("email", "Ask «t@example.com» or not"),
    ("email", "«legit@example.com»"),
    ("phone", "Call «+44 20 7946 0958» today"),
    ("phone", "«+14155552671»"),
    ("phone", "Sie erreichen uns unter «+49 (0)30 901820»."),
    ("phone", "Anna hat «0049 151 23456789»."),
    ("phone", "«+91 98765 43210»"),
    ("phone", "It is «(415) 555-2671»."),
    ("phone", "«415.555.2671»"),
    ("phone", "«415\u2011555\u20112671»"),
    ("phone", "«1-800-555-0199 ext. 12»"),
    ("phone", "Phone: «4155552671»"),
    ("phone", "Try «020 7946 0958» or write"),
    ("phone", "«06 12 34 56 78»"),
    ("phone", "Call me at «555-2671»."),
    ("phone", "To order, call «415-555-2671»."),
    ("credit_card", "«4111 1111 1111 1111»"),
    ("credit_card", "Use «4111-1111-1111-1111», please"),
    ("credit_card", "«5555555555554444»"),
    ("credit_card", "«3782 822463 10005»"),
    ("credit_card", "«4111 1111 1111 1111» 12/29 123"),
    ("credit_card", "In 2024 «4111 1111 1111 1111» was used"),
    ("credit_card", "7,«4111111111111111»,Ada"),
    ("credit_card", "«４１１１ １１１１ １１１１ １１１１»"),
    ("ssn", "«536-22-8741»"),
    ("ssn", "«123-45-6789»."),
    ("ssn", "SSN: «536228741»"),
    ("ssn", "7,«536-22-8741»,42"),
    ("iban", "Pay «DE89 3704 0044 0532 0130 00» from here"),
    ("iban", "«GB82WEST12345698765432»."),
    ("iban", "«BE68 5390 0754 7034» will work"),
    ("ip_address", "From «203.0.113.42»."),
    ("ip_address", "«192.168.1.10»:8080"),
    ("ip_address", "«2001:db8::8a2e:370:7334»"),
    ("api_key", f"key «sk-proj-{BODY}» here"),
    ("api_key", f"«ghp_{BODY}abcd»"),
    ("api_key", "«AKIA" + "Z7Q4X9W2L5M8T3B6»"),
    ("api_key", f'api_key = "«{BODY}»"'),
    ("api_key", f"Authorization: Bearer «{BODY}»"),
    ("api_key", "The password is «hunter2000»."),
]
ORDINARY = [
    "Order 1234567890123456 has shipped.",
    "Order number 4111111111111111",
    "Your order #123-4567890-1234567 arrives on 2024-03-15 at 10:30:45.",
    "Invoice 415-555-2671",
    "It costs $1,234,567.89, or 1 234 567,89 €.",
    "version 1.2.3.4",
    "Upgrade to v10.0.19041.1 or version 2.4.10.1.",
    "Between 1990-2005 and on 15.03.2024 or 03/15/2024.",
    "pi is 3.141592653589793",
    "1000000 + 2500000 = 3500000",
    "ISBN 978-0-306-40615-7",
    "4111 1111 1111 1112",
    "DE89 3704 0044 0532 0130 01",
    "000-12-3456",
    "550e8400-e29b-41d4-a716-446655440000",
    "Listen on 127.0.0.1 or 0.0.0.0, with the mask 255.255.255.0.",
    "git clone git@github.com:a/b.git",
    "logo@2x.png and react@18.2.0",
    "items[1::2] and std::vector",
    "pip install scikit-learn, or sk-learn-compatible-estimators",
    "api_key = YOUR_API_KEY_12345678",
    "shared=3313664, text=2310144",
    "The timestamp is 1700000000000.",
    "1 2 3 4 5 6 7 8 9 10 11 12 13",
    "",
]


def unmarked(marked):
    return marked.replace("«", "").replace("»", "")


@pytest.mark.parametrize(("kind", "marked"), FOUND)
def test_identifier_is_found_with_its_position(kind, marked):
    [found] = PIIDetector().find(unmarked(marked))
    assert (found.kind, found.start, found.end) == (kind, marked.index("«"), marked.index("»") - 1)


@pytest.mark.parametrize("text", ORDINARY)
def test_ordinary_numbers_pass(text):
    assert PIIDetector().find(text) == []


def test_only_the_chosen_kinds_are_found():
    found = PIIDetector(["ssn"]).find("ada@example.com, 536-22-8741")
    assert [finding.kind for finding in found] == ["ssn"]


@pytest.mark.parametrize("kinds", [["emial"], []])
def test_wrong_kinds_are_refused_with_the_right_ones(kinds):
    with pytest.raises(InvalidInput, match="Choose from email, phone"):
        PIIDetector(kinds)


def test_private_key_is_found_from_its_first_line_to_its_last():
    key = f"-----BEGIN RSA {'PRIVATE'} KEY-----\n{BODY}\n{BODY}\n-----END RSA PRIVATE KEY-----"
    [found] = SecretDetector().find(f"Here:\n{key}\nDone.")
    assert (found.start, found.end) == (6, 6 + len(key))


def test_password_in_a_url_is_found():
    text = "postgres://app:s3cr3t-pw@db.example.com/main"
    assert [text[f.start : f.end] for f in SecretDetector().find(text)] == ["s3cr3t-pw"]
