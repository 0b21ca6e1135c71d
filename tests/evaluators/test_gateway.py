import json
import logging
import time
from concurrent.futures import ThreadPoolExecutor
from email.utils import formatdate
from itertools import pairwise

import pytest

from otel_evals import gateway
from otel_evals.errors import InvalidInput
from otel_evals.evaluators import Conciseness, Runner
from otel_evals.gateway import ChatModel, GatewayError, ProviderDown, cache
from otel_evals.pricing import PriceList, Rates
from tests.evaluators.running import has_failed, item, score
from tests.harness import run_script
from tests.mock_llm import HELLO, KEY, MockLLM, Reply

MODEL = "openai/gpt-4o"
HI = [{"role": "user", "content": "Hi"}]
AT_ONCE = {"retry-after-ms": 1}


def test_openai_is_sent_nothing_optional(llm):
    made = score(Conciseness(MODEL))
    [request] = llm.requests
    assert (request.path, request.body["model"]) == ("/v1/chat/completions", "gpt-4o")
    assert request.headers["authorization"] == f"Bearer {KEY}"
    assert request.body.keys() == {"model", "messages", "response_format"}
    assert request.body["response_format"]["json_schema"]["strict"] is True
    assert (made.input_tokens, made.output_tokens) == (100, 20)
    assert made.cost_usd == pytest.approx((100 * 2.5 + 20 * 10) / 1e6)


def test_anthropic_gets_its_own_form_and_its_cached_tokens_count(llm):
    usage = {"input_tokens": 1, "cache_read_input_tokens": 10, "cache_creation_input_tokens": 100}
    thought = {"type": "thinking", "thinking": '{"verdict": "yes"}'}
    content = [thought, {"type": "text", "text": '{"verdict": "no"}'}]
    llm.script(Reply(body={"content": content, "stop_reason": "end_turn", "usage": usage}))
    made = score(Conciseness("anthropic/claude-haiku-4-5"))
    [request] = llm.requests
    assert (request.path, request.headers["x-api-key"]) == ("/v1/messages", KEY)
    assert request.headers["anthropic-version"]
    assert request.body.keys() == {"model", "max_tokens", "system", "messages", "output_config"}
    assert [message["role"] for message in request.body["messages"]] == ["user"]
    assert (made.value, made.input_tokens) == (0, 111)


AZURE = {"AZURE_OPENAI_ENDPOINT": "{url}/", "AZURE_OPENAI_API_KEY": "k"}
CHAT = "/chat/completions"


@pytest.mark.parametrize(
    ("model", "env", "options", "path", "auth", "cap"),
    [
        ("azure/d", AZURE, {}, f"/openai/v1{CHAT}", {"api-key": "k"}, "max_completion_tokens"),
        (
            "azure/d",
            {"AZURE_OPENAI_ENDPOINT": "{url}", "AZURE_OPENAI_AD_TOKEN": "t"},
            {"api_version": "2024-10-21", "max_tokens_field": "max_tokens"},
            f"/openai/deployments/d{CHAT}?api-version=2024-10-21",
            {"authorization": "Bearer t"},
            "max_tokens",
        ),
        (
            "gemini/g",
            {"GEMINI_BASE_URL": "{url}/v1beta/openai/", "GEMINI_API_KEY": "k"},
            {},
            f"/v1beta/openai{CHAT}",
            {"authorization": "Bearer k"},
            "max_tokens",
        ),
        ("ollama/llama3:8b", {"OLLAMA_HOST": "{host}"}, {}, f"/v1{CHAT}", {}, "max_tokens"),
        ("vllm/org/model", {"VLLM_BASE_URL": "{url}/v1"}, {}, f"/v1{CHAT}", {}, "max_tokens"),
    ],
)
def test_each_provider_gets_its_own_address_key_and_cap(
    llm, monkeypatch, model, env, options, path, auth, cap
):
    for name, value in env.items():
        monkeypatch.setenv(name, value.format(url=llm.url, host=llm.url.removeprefix("http://")))
    assert ChatModel(model, max_tokens=9, **options).complete(HI).text == HELLO
    [request] = llm.requests
    assert request.path == path
    assert request.body == {"model": model.split("/", 1)[1], "messages": HI, cap: 9}
    assert {n: v for n, v in request.headers.items() if n in ("api-key", "authorization")} == auth


def test_options_reach_the_request(llm):
    judge = Conciseness(
        "local/m",
        base_url=llm.openai_url,
        temperature=0,
        response_format="json_object",
        headers={"X-Team": "a"},
        query_params={"region": "eu"},
        extra_body={"seed": 7},
    )
    llm.script(Reply('{"verdict": "yes"}', usage=None))
    made = score(judge)
    [request] = llm.requests
    assert (request.path.split("?")[1], request.headers["x-team"]) == ("region=eu", "a")
    assert (request.body["temperature"], request.body["seed"]) == (0, 7)
    assert request.body["response_format"] == {"type": "json_object"}
    assert "JSON" in request.text
    assert (made.value, made.input_tokens, made.cost_usd) == (1, None, None)


def test_configured_prices_cover_a_model_that_the_list_lacks(llm):
    assert ChatModel("openai/in-house").complete(HI).usage.cost_usd is None
    gateway.configure_prices(PriceList([("in-*", None, Rates(1e4, 0, 0, 0))]))
    try:
        assert ChatModel("openai/in-house").complete(HI).usage.cost_usd == 1
    finally:
        gateway.configure_prices(PriceList())


def test_429_twice_then_success_is_one_score(llm):
    llm.script(Reply(status=429), Reply(status=429))
    assert (score(Conciseness(MODEL)).value, len(llm.requests)) == (1, 3)


@pytest.mark.parametrize(
    ("reply", "retried"),
    [
        *((Reply(status=status, headers=AT_ONCE), True) for status in (408, 409, 429, 500, 529)),
        *((Reply(status=status), False) for status in (307, 400, 401, 404, 422)),
        (Reply(status=400, headers={"x-should-retry": "true", **AT_ONCE}), True),
        (Reply(status=500, headers={"x-should-retry": "false"}), False),
        (Reply(status=429, body={"error": {"code": "insufficient_quota", "message": "x"}}), False),
        (Reply(status=429, headers={"retry-after-ms": "nan", "retry-after": "-1"}), True),
        (Reply(status=502, body=b"<html>Bad gateway</html>", headers=AT_ONCE), True),
        (Reply(hang_up=True), True),
        (Reply(body=b"<html>Sign in</html>"), False),
        (Reply(body={"choices": []}), False),
        (Reply(body=[1]), False),
    ],
)
def test_only_an_outage_is_retried_and_marked_as_worth_waiting_for(llm, reply, retried):
    llm.answer = reply
    made = score(Conciseness(MODEL, max_retries=1))
    assert has_failed(made)
    assert (made.retryable, len(llm.requests)) == (retried, 1 + retried)


def test_a_silent_or_absent_server_is_down(llm):
    llm.answer = Reply(delay_s=3)
    with pytest.raises(ProviderDown, match=r"timed out after 0\.05 s"):
        ChatModel(MODEL, timeout_s=0.05, max_retries=0).complete(HI)
    with MockLLM() as stopped:
        pass
    with pytest.raises(ProviderDown, match="cannot be reached"):
        ChatModel(MODEL, base_url=stopped.openai_url, max_retries=0).complete(HI)


@pytest.mark.parametrize(
    "hint",
    [
        lambda: {"retry-after-ms": 700, "retry-after": 0},
        lambda: {"retry-after": 0.7},
        lambda: {"retry-after": formatdate(time.time() + 1.8, usegmt=True)},
    ],
)
def test_a_retry_never_comes_before_the_servers_hint(llm, hint):
    llm.script(lambda request: Reply(status=429, headers=hint()))
    ChatModel(MODEL).complete(HI)
    assert llm.requests[1].at - llm.requests[0].at >= 0.69


def test_a_hint_of_hours_is_not_slept_through(llm):
    llm.script(Reply(status=429, headers={"retry-after": 7200}))
    with pytest.raises(ProviderDown, match="wait of 7200 s"):
        ChatModel(MODEL).complete(HI)


def test_geminis_error_array_is_read(llm):
    llm.script(Reply(status=400, body=[{"error": {"message": "Unknown name seed"}}]))
    with pytest.raises(GatewayError, match=r"400: Unknown name seed\."):
        ChatModel(MODEL).complete(HI)


def test_judges_of_one_model_share_its_concurrency_across_threads(llm):
    llm.answer = Reply('{"verdict": "yes"}', delay_s=0.05)
    with ThreadPoolExecutor(12) as pool:
        made = pool.map(lambda n: Conciseness(MODEL, max_concurrency=3).score(str(n)), range(12))
        assert [s.value for s in made] == [1] * 12
    assert llm.most_at_once <= 3


def test_calls_keep_to_the_rate(llm):
    began = time.monotonic()
    Runner([Conciseness(MODEL, requests_per_minute=600)]).run([item(str(n)) for n in range(4)])
    assert [r.at - began >= 0.1 * n for n, r in enumerate(llm.requests)] == [True] * 4


def test_one_calls_429_holds_back_the_others(llm):
    llm.script(Reply(status=429, headers={"retry-after": 0.3}))
    judge = Conciseness(MODEL, max_concurrency=1)
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(judge.score, "ab"))
    assert next(b.at - a.at for a, b in pairwise(llm.requests)) >= 0.29


def test_cookies_are_not_kept(llm):
    llm.answer = Reply(body={"ok": 1}, headers={"set-cookie": "session=1"})
    assert [gateway.post_json(llm.url, {}) for _ in range(2)] == [{"ok": 1}] * 2
    assert "cookie" not in llm.requests[1].headers


def test_a_credential_names_a_variable_and_never_falls_back_to_the_default_key(llm, monkeypatch):
    assert has_failed(score(Conciseness(MODEL, "my-team")), "set OTEL_EVALS_CREDENTIAL_MY_TEAM")
    monkeypatch.setenv("OTEL_EVALS_CREDENTIAL_MY_TEAM", "first\n")
    monkeypatch.setenv("OTHER_KEY", "second")
    gateway.configure_credentials({"other": "OTHER_KEY"})
    for name in ("my-team", "other", "OTHER_KEY"):
        ChatModel(MODEL, name).complete(HI)
    sent = [request.headers["authorization"] for request in llm.requests]
    assert sent == ["Bearer first", "Bearer second", "Bearer second"]


@pytest.mark.parametrize("options", [{"credential": KEY}, {"api_key": KEY}])
def test_a_key_given_in_place_of_a_name_is_refused_unseen(options):
    with pytest.raises(InvalidInput, match="environment") as refusal:
        Conciseness(MODEL, **options)
    assert KEY not in str(refusal.value)


def test_no_key_is_stored_or_logged(llm, data_dir, caplog):
    caplog.set_level(logging.INFO)
    options = {"headers": {"x-proxy": "proxy-secret"}, "query_params": {"code": "query-secret"}}
    judge = Conciseness(MODEL, base_url=f"{llm.openai_url}?sig=url-secret", **options)
    llm.script(Reply(f"Wrong key {KEY} (sk-mock*****cdef) or proxy-secret", status=401))
    kept = json.dumps([score(judge).row(), score(judge).row()]) + repr(vars(judge)["chat"])
    kept += caplog.text + "".join(str(f.read_bytes()) for f in data_dir.glob("judge-cache*"))
    assert "Wrong key" in kept
    assert [word for word in ("sk-mock", "-secret") if word in kept] == []


def test_scoring_again_is_free_and_any_change_is_not(llm):
    first, again = score(Conciseness(MODEL)), score(Conciseness(MODEL, score_name="other"))
    assert (again.value, again.reasoning) == (first.value, first.reasoning)
    assert (again.cost_usd, again.input_tokens, again.metadata) == (0, None, {"cached": True})
    assert len(llm.requests) == 1
    score(Conciseness(MODEL), item("another answer"))
    score(Conciseness("openai/gpt-4o-mini"))
    score(Conciseness(MODEL, temperature=1))
    score(Conciseness(MODEL, cache=False))
    with gateway.uncached():
        score(Conciseness(MODEL))
    assert len(llm.requests) == 6


def test_equal_samples_in_one_batch_are_paid_for_once(llm):
    made = Runner([Conciseness(MODEL)]).run([item()] * 10)
    assert ([s[0].value for s in made], len(llm.requests)) == ([1] * 10, 1)


def test_another_process_and_its_fork_share_the_cache(llm, data_dir):
    Conciseness(MODEL).score("text")
    source = f"""
        import os
        from otel_evals.evaluators import Conciseness
        judge = Conciseness({MODEL!r})
        print(judge.score("text").cost_usd, judge.score("new").value, flush=True)
        if os.fork() == 0:
            print(judge.score("new").cost_usd, judge.score("newer").value, flush=True)
            os._exit(0)
        os.wait()
    """
    done = run_script(source, data_dir.parent, OTEL_EVALS_DATA_DIR=data_dir, **llm.env)
    assert (done.stdout.split(), len(llm.requests)) == (["0.0", "1.0"] * 2, 3)


def on_disk(folder):
    return b"".join(file.read_bytes() for file in folder.glob("judge-cache*"))


def test_the_cache_is_private_holds_no_prompt_and_clears_without_a_trace(llm, data_dir):
    llm.answer = {"explanation": "quoted-words", "verdict": "yes"}
    score(Conciseness(MODEL), item("judged-words"))
    assert (b"quoted-words" in on_disk(data_dir), b"judged" in on_disk(data_dir)) == (True, False)
    assert {f.stat().st_mode & 0o077 for f in [data_dir, *data_dir.glob("judge-cache*")]} == {0}
    assert gateway.clear_cache(data_dir, before=time.time() - 600) == 0
    assert gateway.clear_cache(data_dir) == 1
    assert b"quoted-words" not in on_disk(data_dir)
    assert score(Conciseness(MODEL), item("judged-words")).cost_usd > 0


def test_a_call_in_flight_does_not_undo_a_clearing(llm, data_dir):
    def answer(request):
        gateway.clear_cache(data_dir)
        return {"explanation": "quoted-words", "verdict": "yes"}

    llm.answer = answer
    assert score(Conciseness(MODEL)).value == 1
    assert b"quoted-words" not in on_disk(data_dir)


def test_the_cache_drops_its_oldest_replies_when_full_or_old(llm, data_dir, monkeypatch):
    monkeypatch.setattr(cache, "MAX_BYTES", 200_000)
    llm.answer = {"explanation": "x" * 20_000, "verdict": "yes"}
    judge = Conciseness(MODEL)
    for number in range(30):
        judge.score(str(number))
    assert (judge.score("29").cost_usd == 0, judge.score("0").cost_usd == 0) == (True, False)
    monkeypatch.setattr(cache, "MAX_AGE_S", 0)
    assert judge.score("29").cost_usd > 0


def test_a_damaged_cache_costs_no_score(llm, data_dir, caplog):
    data_dir.mkdir()
    (data_dir / cache.FILE).write_bytes(b"not a database" * 100)
    assert score(Conciseness(MODEL)).value == 1
    assert "cannot be used" in caplog.text
