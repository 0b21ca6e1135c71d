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


def test_the_trace_of_a_stream_says_why_it_stopped(site):
    trace = page(site, "/traces/" + site.data.stopped_stream.split("/")[2])
    assert "credit_card" in trace.one("div", "notice").text
    assert site.data.stopped_stream in [link["href"] for link in trace.all("a")]
