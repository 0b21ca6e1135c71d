import math
import re
from datetime import UTC, datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from otel_evals_collector.web import display
from otel_evals_collector.web.charts import MAX_BUCKETS, Buckets, Chart, Series
from tests.harness import eventually, run_script
from tests.ingest import otlp
from tests.web import world
from tests.web.reading import page


def charts(overview):
    return {figure.one("h2").text: figure for figure in overview.all("figure")}


def total(chart, series):
    tips = "\n".join(column["data-tip"] for column in chart.all("a", having="data-tip"))
    return sum(int(n.replace(",", "")) for n in re.findall(rf"(?m)^{series}: ([\d,]+)", tips))


def test_the_figures_are_those_of_the_project(site):
    figures = page(site, "/", project="shop").facts
    assert figures["Traces"] == "60 240 spans"
    assert figures["Errors"] == "10% 6 traces"
    assert figures["Latency p50"] == "3.05 s p95 5.71 s"
    assert figures["Tokens in"] == "60,000 6,000 out"
    cost = site.value("SELECT sum(cost_usd) FROM traces WHERE project = 'shop'")
    assert figures["Cost"] == f"${cost:.3f}"


def test_the_charts_add_up_to_the_figures(site):
    drawn = charts(page(site, "/", project="shop"))
    assert (total(drawn["Traffic"], "ok"), total(drawn["Traffic"], "error")) == (54, 6)
    assert total(drawn["Tokens"], "input") == 60_000
    assert "mean 0.295 of 60 · 66.7% pass" in drawn["helpful"].text
    assert "mean 0.75 of 60" in drawn["is_short"].text


def test_stops_are_counted_by_reason(site):
    drawn = charts(page(site, "/", project="lab"))
    assert total(drawn["Stops by reason"], "pii") == 1
    assert drawn["Time to first token"].all("svg")


def test_a_column_leads_to_the_traces_that_it_counts(site):
    traffic = charts(page(site, "/", project="shop", since="3h"))["Traffic"]
    for column in traffic.all("a", having="data-tip")[:3]:
        counted = sum(map(int, re.findall(r"\d+", column["data-tip"])))
        assert len(page(site, column["href"]).rows) == counted


def test_the_backlog_counts_what_waits_to_be_scored(start_collector):
    collector = start_collector(
        "rules: [{name: held, evaluators: [{type: 'slow:waits'}]}]",
        files={
            "slow.py": """
                import os, time
                def waits(output):
                    while not os.path.exists(__file__ + ".go"):
                        time.sleep(0.02)
                    return 1
            """
        },
    )
    otlp.send(collector, *(world.root("default") for _ in range(7)))
    eventually(lambda: ["held", "7"] in page(collector, "/").rows)
    assert page(collector, "/").facts["Scoring backlog"] == "7 1 rule"
    (collector.folder / "slow.py.go").touch()
    eventually(lambda: ["held", "0"] in page(collector, "/").rows)


def test_the_lines_on_each_empty_page_fill_it(start_collector, tmp_path):
    collector = start_collector(token="secret")
    paths = ["/traces", "/sessions", "/streams", "/datasets", "/experiments"]
    programs = [page(collector, path).all("pre")[0].raw for path in paths]
    assert "secret" not in "".join(programs)
    assert "No traces yet" in page(collector, "/").text
    assert "Nothing to compare yet" in page(collector, "/agreement").text
    run_script("\n".join(programs).replace("YOUR_TOKEN", "secret"), tmp_path)
    for path in paths:
        assert page(collector, path).rows, path


@pytest.mark.parametrize("until", ["0001-01-01", "9999-12-31T23:59:59"])
@pytest.mark.parametrize("since", ["0001-01-01", "9999w", "1ms", "9999-12-31"])
def test_any_range_gets_an_answer(site, since, until):
    assert site.http.get("/", params={"since": since, "until": until}).status_code in (200, 400)


MOMENTS = st.datetimes(datetime(1970, 1, 1), datetime(2300, 1, 1), timezones=st.just(UTC))


@given(st.lists(MOMENTS, min_size=2, max_size=2).map(sorted))
def test_buckets_cover_any_range(moments):
    buckets = Buckets(*moments)
    assert buckets.edges[0] <= moments[0] and moments[1] < buckets.edges[-1]
    assert buckets.count <= MAX_BUCKETS + 1


@given(st.lists(st.none() | st.floats(), min_size=1, max_size=8))
def test_any_values_are_drawn_within_the_chart(values):
    chart = Chart("lines", [Series("any", "c1", values)], display.number)
    numbers = [float(n) for n in re.findall(r"-?[\d.]+|nan|inf", chart.line(0) + chart.dots(0))]
    assert all(math.isfinite(number) and 0 <= number <= 100 for number in numbers)
