"""The main flows, in Chromium."""

import re
from concurrent.futures import ThreadPoolExecutor

import pytest
from playwright.sync_api import expect

from tests.harness import eventually
from tests.ingest import otlp
from tests.web import world
from tests.web.browser import chromium

pytestmark = pytest.mark.full
expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
def browser():
    with chromium() as running:
        yield running


@pytest.fixture
def page(browser, site):
    """Signed in. A script's error, a breach of the policy or a request elsewhere fails the test."""
    faults = []
    with browser.new_context(
        base_url=site.url, timezone_id="Asia/Tokyo", locale="en-US"
    ) as context:
        context.request.post("/sign-in", form={"token": world.FULL}, max_redirects=0)
        page = context.new_page()
        page.on("pageerror", faults.append)
        page.on("console", lambda line: "Security Policy" in line.text and faults.append(line.text))
        page.on("request", lambda sent: sent.url.startswith(site.url) or faults.append(sent.url))
        yield page
    assert not faults


def press(page, *keys):
    for key in keys:
        page.keyboard.press(key)


def leave_by(page, *keys):
    with page.expect_navigation(url=lambda url, before=page.url: url != before):
        press(page, *keys)


def test_every_page_keeps_html_as_text_and_fits_a_narrow_window(page, site):
    page.set_viewport_size({"width": 380, "height": 800})
    for path in world.every_page(site.data):
        page.goto(path)
        assert page.evaluate("[window.ran, document.querySelector('#made')]") == [None, None]
        assert page.evaluate("document.documentElement.scrollWidth") <= 380, path


def test_sign_in_search_and_walk_a_trace_by_keyboard(page, site):
    page.context.clear_cookies()
    page.goto("/")
    page.get_by_label("Token").fill(world.READ)
    page.get_by_label("Token").press("Enter")
    expect(page.locator("h1")).to_have_text("Overview")
    page.wait_for_load_state()
    leave_by(page, "g", "t")
    press(page, "/")
    page.keyboard.type("<IMG src=x")
    leave_by(page, "Enter")
    leave_by(page, "j", "j", "Enter")
    expect(page.locator("h1")).to_have_text(world.HTML)
    press(page, "j")
    expect(page.locator("#span")).to_contain_text(f"About: {world.HTML}")
    press(page, "End")
    expect(page.locator("#span .message.user .text")).to_have_text(world.HTML)
    assert page.url == site.url + world.page_of(site.data.marked[3])
    press(page, "ArrowLeft", "ArrowLeft")
    expect(page.get_by_role("treeitem")).to_have_count(1)
    expect(page.locator("#span h2")).to_have_text(world.HTML)
    assert page.evaluate("window.ran") is None


def test_a_filter_goes_into_the_address_and_a_row_opens_on_a_click(page, site):
    page.goto("/traces?project=shop")
    page.get_by_label("status").select_option("error")
    expect(page).to_have_url("/traces?project=shop&status=error")
    page.wait_for_load_state()
    page.get_by_text("Where is order 49?").click()
    expect(page).to_have_url(re.compile(site.data.turns[49][0].trace_id.hex()))


def test_new_traces_appear_without_a_reload_in_local_time(page, site, project):
    page.goto(f"/traces?project={project}")
    page.evaluate("window.unreloaded = true")
    otlp.send(site, world.root(project, name="first", **world.timed(1_700_000_000, 1)))
    expect(page.locator("tbody time")).to_have_text("Nov 15, 2023, 07:13")
    press(page, "j")
    otlp.send(site, world.root(project, name=world.HTML))
    expect(page.locator("[data-row]")).to_have_text([world.HTML, "first"])
    expect(page.get_by_role("link", name="first")).to_be_focused()
    assert page.evaluate("[window.unreloaded, window.ran]") == [True, None]


PAUSING_RUN = """
import pathlib, time
import otel_evals as oe

oe.init(project={project!r})
dataset = oe.Dataset.create(name="pausing")
dataset.insert([oe.NewDatasetItem(inputs={{"n": n}}) for n in range(2)])

def task(n):
    while not pathlib.Path({folder!r}, str(n)).exists():
        time.sleep(0.02)
    return f"answer {{n}}"

oe.evaluate(dataset=dataset, task=task, evaluators=[], name="pausing", quiet=True)
"""


def test_a_running_experiment_fills_in_until_it_ends(page, site, project, tmp_path):
    query = "SELECT experiment_id FROM experiments WHERE name = 'pausing'"
    with ThreadPoolExecutor(1) as pool:
        run = pool.submit(site.script, PAUSING_RUN.format(project=project, folder=str(tmp_path)))
        try:
            [[experiment]] = eventually(lambda: site.sql(query))
            page.goto(f"/experiments/{experiment}")
            listing = page.context.new_page()
            listing.goto(f"/experiments?project={project}")
            expect(listing.locator("tbody")).to_contain_text("running")
            (tmp_path / "0").touch()
            expect(page.locator("table.prose")).to_contain_text("answer 0")
            expect(page.locator(".facts")).to_contain_text("running")
        finally:
            for name in "01":
                (tmp_path / name).touch()
        run.result()
    expect(page.locator(".facts")).to_contain_text(re.compile("completed.*2 of 2", re.DOTALL))
    expect(listing.locator("tbody")).not_to_contain_text("running")


def test_one_click_adds_a_trace_to_a_dataset(page, site, project):
    otlp.send(site, span := world.root(project, "Is it far?"))
    page.goto(world.page_of(span))
    with page.expect_navigation():
        page.get_by_role("button", name="Add to from-traces").click()
    page.get_by_text("Other dataset").click()
    page.get_by_label("A new dataset's name").fill(world.HTML)
    press(page, "Enter")
    page.get_by_role("link", name=f"In {world.HTML}").click()
    expect(page.locator("table.prose")).to_contain_text("Is it far?")
    counts = site.sql("SELECT item_count FROM datasets WHERE project = ?", [project])
    assert counts == [[1], [1]]


def test_review_by_keyboard_with_a_note_a_skip_and_a_change_of_mind(page, site, project):
    spans = [world.root(project, f"ask {n}", **world.timed(1e9 - n, 1)) for n in range(3)]
    otlp.send(site, *spans)
    otlp.send_logs(site, *(world.score(s, "judge", 1, passed=True, project=project) for s in spans))

    def arrives_at(words):
        expect(page.locator("main")).to_contain_text(words)
        page.wait_for_load_state()

    page.goto(f"/review?project={project}")
    press(page, "1")
    arrives_at("ask 1")
    press(page, "k")
    arrives_at("ask 0")
    expect(page.get_by_role("button", pressed=True)).to_contain_text("pass")
    press(page, "n")
    page.keyboard.type("1 or 2 jokes")
    press(page, "Escape", "2")
    arrives_at("ask 1")
    press(page, "j")
    arrives_at("ask 2")
    press(page, "1")
    arrives_at("Nothing left to label")
    assert site.sql(
        "SELECT input, label, reasoning FROM scores JOIN traces USING (trace_id)"
        " WHERE source = 'human' AND traces.project = ? ORDER BY 1",
        [project],
    ) == [["ask 0", "fail", "1 or 2 jokes"], ["ask 2", "pass", None]]
    page.get_by_role("link", name="how well the judges agree").click()
    expect(page.locator(".confusion td")).to_have_text(["1", "0", "1", "0"])


def test_a_label_that_was_not_saved_says_so_and_stays(page, site, project):
    otlp.send(site, world.root(project, "ask"))
    page.goto(f"/review?project={project}")
    page.context.set_offline(True)
    press(page, "1")
    expect(page.get_by_role("status")).to_contain_text("does not answer")
    page.context.set_offline(False)
    press(page, "1")
    expect(page.locator("main")).to_contain_text("1 trace labelled")


def test_from_the_experiments_to_a_regression_and_its_trace(page):
    page.goto("/experiments?project=lab")
    page.get_by_role("link", name="Compare with previous").click()
    page.locator("article", has_text="Japan").get_by_role("link", name="after").click()
    expect(page.locator("#span")).to_contain_text("The capital is Kyoto")


def test_the_console_takes_a_column_from_the_schema_runs_and_downloads(page):
    page.goto("/sql")
    page.get_by_label("Query").fill("SELECT DISTINCT ")
    page.locator("summary", has_text=re.compile("^streams$")).click()
    page.locator("details[open]").get_by_role("button", name="policy", exact=True).click()
    page.keyboard.type(" FROM streams WHERE stopped")
    press(page, "Control+Enter")
    expect(page.locator(".result td")).to_have_text(["no-pii"])
    with page.expect_download() as download:
        page.get_by_role("link", name="csv").click()
    assert download.value.path().read_text("utf-8-sig").split() == ["policy", "no-pii"]


def test_a_chart_gives_its_values_under_the_pointer(page):
    page.goto("/?project=lab")
    page.locator("figure", has_text="Stops by reason").locator("[data-tip]").hover()
    expect(page.locator(".tip")).to_contain_text("pii: 1")


def test_the_theme_follows_the_system_until_it_is_chosen(page):
    light, dark = "rgb(247, 248, 250)", "rgb(15, 17, 21)"
    page.emulate_media(color_scheme="dark")
    page.goto("/datasets")
    expect(page.locator("body")).to_have_css("background-color", dark)
    press(page, "t")
    page.reload()
    expect(page.locator("body")).to_have_css("background-color", light)


def test_a_span_can_be_found_among_five_thousand(page, site, project):
    otlp.send(site, *(spans := world.long_trace(project, 5000)))
    page.goto(world.page_of(spans[4000]))
    expect(page.locator("[aria-selected=true]")).to_be_in_viewport()
    press(page, "/")
    page.keyboard.insert_text("step 4321")
    press(page, "Enter")
    expect(page.locator("#span")).to_contain_text("input 4321")
    expect(page.locator(".span:not([hidden])")).to_have_count(1)
