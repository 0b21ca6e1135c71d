"""One row a trace: usage counted once, cost, and the fields that any span may supply."""

from itertools import permutations

import pytest

from tests.ingest.otlp import rows, send, span, stored


def usage(operation, tokens_in, tokens_out, model="gpt-4o-mini", **more):
    return more | {
        "gen_ai.operation.name": operation,
        "gen_ai.request.model": model,
        "gen_ai.usage.input_tokens": tokens_in,
        "gen_ai.usage.output_tokens": tokens_out,
    }


def totals(collector, root):
    [trace] = rows(collector, "traces", root.trace_id)
    return trace["model_calls"], trace["input_tokens"], trace["output_tokens"]


def test_a_call_counts_once_in_any_order_of_arrival(collector):
    for order in permutations(range(4)):
        agent = span(usage("invoke_agent", 300, 30))
        outer = span(usage("chat", 100, 10) | {"session.id": "s"}, agent)
        doubled = span(usage("chat", 100, 10) | {"user.id": "u"}, outer)
        spans = [agent, outer, doubled, span(usage("chat", 200, 20), agent)]
        for place in order[:2]:
            send(collector, spans[place])
        totals(collector, agent)
        send(collector, *(spans[place] for place in order[2:]))
        [trace] = rows(collector, "traces", agent.trace_id)
        assert (trace["input_tokens"], trace["output_tokens"], trace["span_count"]) == (300, 30, 4)
        assert trace["cost_usd"] == pytest.approx((300 * 0.15 + 30 * 0.6) / 1e6)
        assert (trace["session_id"], trace["user_id"]) == ("s", "u")


def test_equal_sibling_calls_and_a_call_within_a_call_all_count(collector):
    root = span()
    first, second = span(usage("chat", 100, 10), root), span(usage("chat", 100, 10), root)
    tool = span({"gen_ai.operation.name": "execute_tool"}, first)
    send(collector, root, first, second, tool, span(usage("chat", 7, 3), tool))
    assert totals(collector, root) == (3, 207, 23)


def test_a_double_is_found_through_spans_in_between(collector):
    outer = span(usage("chat", 100, 10))
    retry = span({}, outer)
    send(collector, outer, retry, span(usage("chat", 100, 10), retry))
    assert totals(collector, outer) == (1, 100, 10)


def test_two_instrumentations_that_record_one_response_side_by_side_count_once(collector):
    root, response = span(), {"gen_ai.response.id": "msg_1"}
    theirs = span(usage("chat", 100, 21, **response), root, kind=1)
    native = span(usage("chat", 100, 20, **response), root, kind=3)
    send(collector, root, theirs, native)
    assert totals(collector, root) == (1, 100, 20)


@pytest.mark.parametrize(
    ("tokens_in", "later_s", "expected"),
    [(100, 0, (1, 100, 20)), (0, 0, (1, 100, 20)), (100, 5, (2, 200, 40)), (70, 0, (2, 170, 40))],
    ids=["the same call", "a stream without input tokens", "a later call", "a concurrent call"],
)
def test_a_call_that_anthropics_sdk_records_beside_another_span_counts_once(
    collector, tokens_in, later_s, expected
):
    root = span()
    theirs, native = span(usage("chat", tokens_in, 20), root), span(usage("chat", 100, 20), root)
    native.start_time_unix_nano = theirs.start_time_unix_nano + later_s * 10**9
    send(collector, root, theirs)
    send(collector, native, scope="com.anthropic.sdk.python")
    assert totals(collector, root) == expected


def test_usage_that_only_a_wrapper_has_counts(collector):
    agent = span(usage("invoke_agent", 50, 5))
    send(collector, agent, span({"gen_ai.operation.name": "chat"}, agent))
    assert totals(collector, agent) == (1, 50, 5)


def test_a_long_chain_and_a_cycle_of_parents_are_summed_up(collector):
    chain = [span()]
    for _ in range(3000):
        chain.append(span({}, chain[-1]))
    calls = [span(usage("chat", 2, 1), link) for link in chain]
    chain[0].parent_span_id = chain[-1].span_id
    send(collector, *chain, *calls)
    assert totals(collector, chain[0]) == (3001, 6002, 3001)


def test_the_root_speaks_for_the_trace_and_any_error_marks_it(collector):
    root = span({"input.value": "asked", "output.value": "told"}, name="handle")
    failed = span({"input.value": "inner"}, root, status={"code": 2, "message": "boom"})
    send(collector, failed)
    assert rows(collector, "traces", root.trace_id)[0]["root_span_id"] is None
    send(collector, root)
    [trace] = rows(collector, "traces", root.trace_id)
    assert (trace["name"], trace["input"], trace["output"]) == ("handle", "asked", "told")
    assert (trace["status"], trace["error"]) == ("error", "boom")


@pytest.mark.parametrize(
    ("model", "provider", "dollars"),
    [
        ("gpt-4o-mini-2024-07-18", "openai", 600 * 0.15 + 400 * 0.075 + 100 * 0.6),
        ("openai/gpt-4o-mini", None, 600 * 0.15 + 400 * 0.075 + 100 * 0.6),
        ("claude-sonnet-4-5", "anthropic", 600 * 3 + 400 * 0.3 + 100 * 15),
        ("our-own-model", "openai", None),
    ],
)
def test_cached_tokens_have_their_own_price_and_an_unknown_model_has_none(
    collector, model, provider, dollars
):
    more = {"gen_ai.usage.cache_read.input_tokens": 400, "gen_ai.provider.name": provider}
    send(collector, call := span(usage("chat", 1000, 100, model, **more)))
    [trace] = rows(collector, "traces", call.trace_id)
    expected = dollars and pytest.approx(dollars / 1e6)
    assert stored(collector, call)["cost_usd"] == expected and trace["cost_usd"] == expected
    assert trace["unpriced_calls"] == (dollars is None)


def test_prices_in_the_config_come_first(start_collector):
    collector = start_collector("""
        prices:
          - {model: "our-*", input_mtok: 1, output_mtok: 2, cache_read_mtok: 0.5}
          - {model: gpt-4o-mini, input_mtok: 0}
    """)
    cached = {"gen_ai.usage.cache_read.input_tokens": 400}
    ours, free = span(usage("chat", 1000, 100, "our-7b", **cached)), span(usage("chat", 9, 9))
    send(collector, ours, free)
    assert stored(collector, ours)["cost_usd"] == pytest.approx((600 + 200 + 200) / 1e6)
    assert stored(collector, free)["cost_usd"] == 0
