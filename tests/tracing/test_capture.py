import dataclasses
import datetime
import json
import os
import uuid
from decimal import Decimal

import pydantic
import pytest
from hypothesis import given
from hypothesis import strategies as st

import otel_evals as oe
from otel_evals.tracing.capture import MAX_CHARS, to_json
from otel_evals.tracing.spans import exception_event


@oe.observe
def echo(value, **others):
    return value


@oe.observe
def spell(text):
    yield from text


def strict(text):
    return json.loads(text, parse_constant=pytest.fail)


def test_awkward_arguments_become_valid_json(traced):
    loop = []
    loop.append(loop)
    identity = uuid.uuid4()
    echo(
        loop, nan=float("nan"), identity=identity, big=2**63 - 1, huge=10**30, price=Decimal("1.5")
    )
    assert strict(traced.one("input")) == {
        "value": ["[circular]"],
        "nan": "NaN",
        "identity": str(identity),
        "big": 2**63 - 1,
        "huge": 10**30,
        "price": "1.5",
    }


def test_huge_text_is_cut_with_a_mark_and_its_neighbours_stay(traced):
    echo("x" * 20_000_000, after="kept")
    given, output = traced.one("input, output")
    assert max(len(given), len(output)) <= MAX_CHARS
    assert strict(given)["after"] == "kept"
    for text in (strict(given)["value"], output):
        assert text.endswith("[cut from 20000000 characters]")


def test_structure_that_shares_its_parts_is_not_expanded_for_ever():
    value = ["leaf"]
    for _ in range(30):
        value = [value] * 10
    assert "cut" in str(strict(to_json(value, 10_000)))


def test_lone_surrogate_is_replaced_and_its_neighbours_stay(traced):
    echo("before")
    assert echo("x\ud83d", **{"k\udc00": 1}) == "x\ud83d"
    assert list(spell("a\ud83db")) == ["a", "\ud83d", "b"]
    with oe.span("n\ud83d", user_id="u\ud83d"):
        pass
    assert traced.rows("output") == [("before",), ("x\ufffd",), ("a\ufffdb",), (None,)]
    assert traced.rows("text", "tokens", "token_index") == [("a",), ("\ufffd",), ("b",)]


def test_text_in_any_script_can_be_searched(traced):
    echo({"q": "東京"})
    assert traced.one("input like '%東京%', output like '%東京%'") == (True, True)


@pytest.mark.parametrize(
    "name",
    [
        *("api_key", "apiKey", "X-API-Key", "OPENAI_API_KEY", "password", "db_password", "passwd"),
        *("Authorization", "client_secret", "access_token", "token", "cookie", "private_key"),
        *("aws_secret_access_key", "credentials", "Set-Cookie", "auth", "password2", "api_key_2"),
        *("openai_key", "auth_header"),
    ],
)
def test_credentials_are_not_recorded_at_any_depth(name):
    value = {
        name: "hunter2",
        "deep": [{"headers": {name: "hunter2"}}],
        "pairs": [(name, "hunter2")],
    }
    value["raw"] = {name.encode(): "hunter2", "listed": [[name, "hunter2"]]}
    assert "hunter2" not in to_json(value)


@pytest.mark.parametrize("name", ["max_tokens", "tokens", "author", "key", "keywords", "secretary"])
def test_names_that_only_resemble_credentials_are_recorded(name):
    assert strict(to_json({name: 5})) == {name: 5}


@pytest.mark.parametrize(
    ("value", "recorded"),
    [
        ("postgres://ann:hunter2@db/shop", "postgres://ann:[redacted]@db/shop"),
        ("https://a.example/?q=1&key=hunter2&n=2", "https://a.example/?q=1&key=[redacted]&n=2"),
        (["Authorization: Basic hunter2"], ["Authorization: Basic [redacted]"]),
        (["Cookie: a=hunter2; b=hunter3"], ["Cookie: [redacted]"]),
        (["OPENAI_API_KEY=hunter"], ["OPENAI_API_KEY=[redacted]"]),
        (["--password", "hunter", "--user", "ann"], ["--password", "[redacted]", "--user", "ann"]),
        (("X-Api-Key", "hunter2"), ["X-Api-Key", "[redacted]"]),
        ({"name": "Cookie", "value": "hunter2"}, {"name": "Cookie", "value": "[redacted]"}),
        ('{"password": "a \\"b", "n": 1}', '{"password": "[redacted]", "n": 1}'),
        ({"X-Custom": "Bearer hunter2"}, {"X-Custom": "[redacted]"}),
        *((labels, labels) for labels in (["auth", "billing"], [["auth", 0.9], ["tax", 0.1]])),
        *((text, text) for text in ("Password: how do I reset it?", "https://a.example:80/@ann")),
    ],
)
def test_credentials_inside_urls_headers_commands_and_json_are_not_recorded(value, recorded):
    assert strict(to_json(value)) == recorded


def test_credential_that_a_trace_has_met_is_hidden_under_any_name(traced):
    @oe.observe
    def get_access_token():
        return "at-0123456789"

    @oe.observe
    def call(note, api_key, password):
        echo(f"{api_key} {get_access_token()}", word=password)
        raise PermissionError(f"{api_key} and {password} are refused")

    key, word = "k-hunter2", "swordfish"
    with pytest.raises(PermissionError, match=key), oe.span("outer"):
        call(f"with {key}", key, word)
    stored = everything_stored(traced)
    assert key not in stored
    assert "at-012" not in stored
    assert traced.root("error") == "PermissionError: [redacted] and [redacted] are refused"


def test_word_of_an_answer_that_is_passed_as_a_token_stays_in_the_answer(traced):
    show = oe.observe(lambda token: None)
    oe.observe(lambda: show("well-known,") or "It is well-known, yes.")()
    assert traced.root("output") == "It is well-known, yes."


@pytest.mark.parametrize(
    ("message", "recorded"),
    [
        (
            "401 for url 'https://a.example/?key=abc'",
            "401 for url 'https://a.example/?key=[redacted]'",
        ),
        ("no redis://:abc@cache", "no redis://:[redacted]@cache"),
        ("input_value={'api_key': 'abc'}", "input_value={'api_key': '[redacted]'}"),
        ("host=db password=abc port=1", "host=db password=[redacted] port=1"),
        ("Incorrect key provided: sk-abcdef0123456789.", "Incorrect key provided: [redacted]."),
        ("Invalid token: expired", "Invalid token: expired"),
    ],
)
def test_exceptions_text_is_recorded_without_credentials(message, recorded):
    event = exception_event(ValueError(message))
    assert event["exception.message"] == recorded
    assert event["exception.stacktrace"] == f"ValueError: {recorded}\n"


def test_further_attributes_hold_no_credentials(traced):
    attributes = {"http.request.header.cookie": ["hunter2"], "config": {"secret": "hunter3"}}
    with oe.span("block", attributes=attributes | {"shop.id": "s-12"}):
        pass
    assert "hunter" not in everything_stored(traced)
    assert "s-12" in everything_stored(traced)


def test_only_declared_fields_of_objects_are_recorded(traced):
    class Client:
        def __init__(self):
            self.inside = "hunter2"

        def __repr__(self):
            return "Client(hunter2)"

    @dataclasses.dataclass
    class Order:
        day: datetime.date
        note: str = dataclasses.field(repr=False, default="hunter2")

    class Login(pydantic.BaseModel):
        user: str = "ann"
        password: str = "hunter2"
        pin: pydantic.SecretStr = pydantic.SecretStr("hunter2")

    echo(Client(), order=Order(datetime.date(2026, 1, 2)), login=Login(), env=os.environ)
    assert strict(traced.one("input")) == {
        "value": "<Client>",
        "order": {"day": "2026-01-02"},
        "login": {"user": "ann", "password": "[redacted]", "pin": "<SecretStr>"},
        "env": "<_Environ>",
    }


def test_iterator_argument_is_not_consumed(traced):
    assert oe.observe(lambda items: list(items))(iter([1, 2])) == [1, 2]


def test_arguments_are_recorded_as_they_were_at_the_call(traced):
    oe.observe(lambda history: history.append("later"))(["first"])
    assert traced.one("input") == '{"history":["first"]}'


def everything_stored(traced):
    relations = ("spans", "chunks", "traces")
    return str([traced.rows("*", relation, "1") for relation in relations])


def test_capture_off_records_no_content_but_all_timing(project):
    project.init(capture=False)
    echo("hunter2")
    list(spell(["hunt", "er2"]))
    with pytest.raises(ValueError), oe.span("block", input="hunter2"):
        raise ValueError("hunter2")
    assert "hunt" not in everything_stored(project)
    assert project.one("token_count", "streams") == 2
    assert len(project.rows("time", "tokens", "1")) == 2


def test_capture_can_be_off_for_one_function(traced):
    oe.observe(capture=False)(lambda text: echo("shown") and text)("hunter2")
    assert traced.rows("output") == [(None,), ("shown",)]


def test_mask_sees_every_string_and_a_streams_text_whole(project):
    project.init(mask=lambda text: text.replace("hunter2", "***"))
    echo({"hunter2": ["is hunter2"]})
    list(spell(["is hunt", "er2"]))
    with pytest.raises(ValueError), oe.span("block", metadata={"note": "hunter2"}):
        raise ValueError("hunter2")
    assert "hunter2" not in everything_stored(project)
    assert project.rows("output")[:2] == [('{"***":["is ***"]}',), ("is ***",)]
    assert project.rows("text", "chunks") in ([("",)], [(None,)])


def test_failing_mask_hides_the_text_and_spares_the_app(project):
    project.init(mask=lambda text: 1 / 0)
    assert echo("hunter2") == "hunter2"
    assert "hunter2" not in everything_stored(project)


def test_mask_may_itself_be_observed(project):
    project.init(mask=oe.observe(name="mask")(lambda text: text.upper()))
    echo("quiet")
    assert project.rows("name, output") == [("echo", "QUIET")]


scalars = st.none() | st.booleans() | st.integers() | st.text()
json_values = st.recursive(
    scalars | st.floats(allow_nan=False, allow_infinity=False),
    lambda inner: st.lists(inner) | st.dictionaries(st.text("xyz東"), inner),
    max_leaves=10,
)
any_values = st.recursive(
    scalars | st.floats() | st.binary() | st.text(st.characters()) | st.uuids() | st.datetimes(),
    lambda inner: st.lists(inner) | st.tuples(inner, inner) | st.dictionaries(scalars, inner),
    max_leaves=20,
)


@given(json_values)
def test_plain_json_is_recorded_exactly(value):
    assert strict(to_json(value)) == value


@given(any_values, st.integers(3, 300))
def test_any_value_gives_valid_json_within_the_limit(value, limit):
    text = to_json(value, limit)
    strict(text.encode())
    assert len(text) <= limit
