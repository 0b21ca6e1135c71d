from tests.ingest import otlp
from tests.web import world
from tests.web.reading import page


def put(collector, span, label, name="quality", note=""):
    body = {"trace_id": span.trace_id.hex(), "name": name, "label": label, "note": note}
    collector.http.post("/review/labels", json=body).raise_for_status()


def labels(collector, project):
    return collector.sql(
        "SELECT name, label, value, passed, reasoning FROM scores"
        " WHERE source = 'human' AND project = ? ORDER BY name",
        [project],
    )


def test_a_label_is_a_human_score_that_can_be_replaced_and_cleared(site, project):
    otlp.send(site, span := world.root(project))
    put(site, span, "pass")
    put(site, span, "rude", name="tone")
    put(site, span, "fail", note=" Made up. ")
    tone = ["tone", "rude", None, None, None]
    assert labels(site, project) == [["quality", "fail", 0, False, "Made up."], tone]
    put(site, span, None)
    assert labels(site, project) == [tone]


def test_the_tools_that_a_trace_called_stand_beside_its_answer(site):
    review = page(site, "/review", trace=site.data.turns[2][0].trace_id.hex())
    [tools] = (one for one in review.all("section") if one.text.startswith("Tools"))
    assert tools.one("b").text == "look_up"
    assert "Where is order 2?" in tools.facts["input"] and "parcels" in tools.facts["output"]


def test_the_queue_holds_the_filtered_traces_that_lack_this_label(site, project):
    spans = [world.root(project, f"ask {n % 2}", **world.timed(1e9 - n, 1)) for n in range(5)]
    otlp.send(site, *spans)
    put(site, spans[0], "pass")
    put(site, spans[2], "pass", name="another")
    seen, review = [], page(site, "/review", project=project, q="ask 0")
    while forms := review.all("form", having="data-trace"):
        seen.append(forms[0]["data-trace"])
        review = page(site, forms[0]["data-next"])
    assert seen == [spans[2].trace_id.hex(), spans[4].trace_id.hex()]
    assert "Nothing left to label" in review.text


def test_a_note_is_masked_like_any_other_text(start_collector):
    collector = start_collector("masking: [{type: pii}]")
    otlp.send(collector, span := world.root("default"))
    put(collector, span, "fail", note=f"It gave away {world.CARD}.")
    [[*_, note]] = labels(collector, "default")
    assert note.startswith("It gave away") and "1111" not in note


def test_agreement_gives_each_judge_its_confusion_table_and_kappa(site, project):
    # Agreement is 0.7 and chance is 0.5, so kappa is 0.4.
    cases = [("pass", 1)] * 4 + [("pass", 0)] + [("fail", 1)] * 2 + [("fail", 0)] * 3
    spans = [world.root(project) for _ in cases]
    otlp.send(site, *spans, unlabelled := world.root(project))
    scores = [world.score(unlabelled, "strict", 1, project=project)]
    for span, (said, judged) in zip(spans, cases, strict=True):
        put(site, span, said)
        scores += [
            world.score(span, "strict", 0.9, passed=bool(judged), project=project),
            world.score(span, "exact", 0.8 if said == "pass" else 0.2, project=project),
            world.score(span, "words", 250, project=project),
        ]
    otlp.send_logs(site, *scores)
    exact, strict = page(site, "/agreement", project=project).all("section")
    assert (exact.one("h3").text, exact.facts["Kappa"]) == ("exact", "1")
    assert strict.facts == {"Kappa": "0.4", "Agreement": "70%", "Traces": "10"}
    assert strict.rows == [["4", "1"], ["2", "3"]]
    assert len(strict.all("a")) == 3


def test_agreement_compares_categories_by_their_names(site, project):
    cases = [("billing", "Billing"), ("billing", "other"), ("other", "other")]
    for said, judged in cases:
        otlp.send(site, span := world.root(project))
        otlp.send_logs(site, world.score(span, "topic", label=judged, project=project))
        put(site, span, said, name="topic")
    assert page(site, "/agreement", project=project).rows == [["1", "1"], ["0", "1"]]
