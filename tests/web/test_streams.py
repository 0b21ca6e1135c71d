import re

from tests.web import world
from tests.web.reading import page


def marked(stream, kind):
    return "".join(piece.raw for piece in stream.one("div", "flow").all("span", kind))


def test_a_stopped_stream_shows_what_was_released_what_was_held_and_why(site):
    stream = page(site, site.data.stopped_stream)
    seen = site.value("SELECT output FROM spans WHERE name = 'reply' AND input LIKE '%card%'")
    assert marked(stream, "released") == seen == "Thanks for waiting, I have found it. The card is "
    assert marked(stream, "held").startswith(world.CARD)
    assert marked(stream, "cause") == "4111"
    notice = stream.one("div", "notice").text
    assert f"Stopped at character {len(seen)}: pii" in notice and "credit_card" in notice
    assert [row[3] for row in stream.rows] == ["0", "1"]
    assert stream.one("tr", "stop").text.count("stopped: pii") == 1


def test_a_stream_that_passed_was_released_whole(site):
    stream = page(site, site.data.passed_stream)
    assert marked(stream, "released") == "Nothing to hide here. " * 5 + world.HTML
    assert not marked(stream, "held") and not stream.all("div", "notice")


def test_the_list_filters_by_outcome_and_shows_no_held_text(site):
    [stopped] = page(site, "/streams", project="lab", outcome="stopped").rows
    assert stopped[1:3] == ["stopped: pii", "Thanks for waiting, I have found it. The card is"]
    [passed] = page(site, "/streams", project="lab", outcome="passed", policy="no-pii").rows
    assert passed[1] == "passed"
    assert not page(site, "/streams", project="lab", outcome="unguarded").rows


def test_streams_with_no_guard_no_stored_text_or_no_tokens_are_shown(site, project):
    site.script(
        f"""
        import otel_evals as oe

        oe.init(project="{project}")

        def words():
            yield from ["Pay with ", "{world.CARD}", " today."]

        list(oe.observe(name="unguarded")(words)())
        list(oe.observe(name="private", guard="no-pii", capture=False, stop_message="")(words)())

        @oe.observe(guard="no-pii")
        def silent():
            yield from ()

        list(silent())
        """
    )
    links = page(site, "/streams", project=project).all("a", having="data-row")
    shown = {link.text: page(site, link["href"]) for link in links}
    assert shown["unguarded"].one("div", "flow").raw == f"Pay with {world.CARD} today."
    assert not marked(shown["unguarded"], "held")
    assert "was not stored" in shown["private"].text
    assert not re.search(r"\b1111\b", shown["private"].text)
    assert "Stopped at character 9" in shown["private"].text
    assert shown["silent"].facts["Tokens"] == "0"


def test_the_trace_of_a_stream_says_why_it_stopped(site):
    trace = page(site, "/traces/" + site.data.stopped_stream.split("/")[2])
    assert "credit_card" in trace.one("div", "notice").text
    assert site.data.stopped_stream in [link["href"] for link in trace.all("a")]
