import re
import signal
import subprocess
from urllib.parse import urlencode

import httpx
import pytest

from tests.harness import CLI, clean_env, eventually
from tests.web import world
from tests.web.reading import parse


@pytest.fixture
def visitor(site):
    with httpx.Client(base_url=site.url, trust_env=False) as client:
        yield client


def changes(site):
    trace_id = site.data.turns[0][0].trace_id.hex()
    return {
        "/review/labels": {"trace_id": trace_id, "name": "refused", "label": "pass"},
        "/datasets/additions": {"trace_id": trace_id, "dataset": "refused"},
    }


def is_unchanged(site):
    names = "SELECT name FROM scores UNION SELECT name FROM datasets"
    return ["refused"] not in site.sql(names)


def every_address(site):
    span = site.data.marked[0]
    panel = f"/traces/{span.trace_id.hex()}/spans/{span.span_id.hex()}"
    others = [panel, f"{panel}/json", "/revision", "/sql?q=FROM+spans&download=csv"]
    return world.every_page(site.data) + others


@pytest.mark.parametrize(("token", "status"), [(None, 401), ("wrong", 401), (world.INGEST, 403)])
def test_nothing_opens_without_a_token_that_reads(site, visitor, token, status):
    visitor.headers.update({"authorization": f"Bearer {token}"} if token else {})
    for path in every_address(site):
        response = visitor.get(path)
        assert response.status_code == status, path
        assert "shop" not in response.text
    for path, body in (changes(site) | {"/sign-in/tickets": None}).items():
        assert visitor.post(path, json=body).status_code == status
    assert visitor.post("/sign-in", data={"token": token or ""}).status_code == 401
    assert not visitor.cookies and is_unchanged(site)


def test_a_read_only_sign_in_opens_every_page_and_changes_nothing(site, visitor):
    visitor.post("/sign-in", data={"token": world.READ})
    for path in every_address(site):
        response = visitor.get(path)
        assert response.status_code == 200 and "data-add" not in response.text, path
    for path, body in changes(site).items():
        assert visitor.post(path, json=body).status_code == 403
    assert is_unchanged(site)


def test_signing_in_returns_to_the_page_asked_for_until_signing_out(visitor):
    form = parse(visitor.get("/traces?status=error")).one("form", "door")
    response = visitor.post(form["action"], data={"token": f" {world.FULL}\n"})
    assert response.headers["location"] == "/traces?status=error"
    cookie = response.headers["set-cookie"]
    assert "HttpOnly" in cookie and "SameSite=lax" in cookie and world.FULL not in cookie
    assert visitor.get("/").status_code == 200
    visitor.post("/sign-out")
    assert visitor.get("/").status_code == 401


@pytest.mark.parametrize("to", ["//a.test", "https://a.test", "/\\a.test", "/\t/a.test", "a"])
def test_signing_in_leads_to_no_other_site(visitor, to):
    response = visitor.post(f"/sign-in?{urlencode({'next': to})}", data={"token": world.FULL})
    assert response.headers["location"] == "/"


def test_a_ticket_works_once_and_grants_no_more_than_its_token(site, visitor):
    asked = visitor.post("/sign-in/tickets", headers={"authorization": f"Bearer {world.READ}"})
    link = f"/sign-in?ticket={asked.json()['ticket']}"
    assert visitor.get(link).status_code == 303
    assert "read-only" in visitor.get("/").text
    visitor.cookies.clear()
    assert "has been used" in visitor.get(link).text and not visitor.cookies


@pytest.mark.parametrize(
    "headers",
    [
        {"origin": "http://another.test"},
        {"origin": "null"},
        {"host": "another.test"},
        {"sec-fetch-site": "same-site", "sec-fetch-mode": "no-cors"},
    ],
)
def test_another_site_can_neither_read_nor_change(site, headers):
    for path in every_address(site):
        response = site.http.get(path, headers=headers)
        assert response.status_code == 403 and "shop" not in response.text, path
    for path, body in (changes(site) | {"/sign-in": None, "/sign-out": None}).items():
        assert site.http.post(path, json=body, headers=headers).status_code == 403
    assert is_unchanged(site)


@pytest.mark.parametrize("path", ["/sql?q=SELECT+1", "/traces?where=true", "/review?where=true"])
def test_sql_in_a_link_from_another_site_does_not_run(site, path):
    followed = {"sec-fetch-site": "cross-site", "sec-fetch-mode": "navigate"}
    assert site.http.get("/traces", headers=followed).status_code == 200
    response = site.http.get(path, headers=followed)
    assert response.status_code == 400 and "another site" in response.text


def test_on_every_page_stored_text_stays_text_and_all_comes_from_here(site, visitor):
    for path in world.every_page(site.data):
        response = site.http.get(path)
        policy = response.headers["content-security-policy"]
        assert "default-src 'none'" in policy and "unsafe" not in policy
        assert "window.ran" in response.text or path.startswith("/streams"), path
        for element in parse(response).all():
            given = element.attributes
            assert given.get("id") != "made" and "style" not in given, path
            assert not any(name.startswith("on") for name in given), path
            assert element.tag != "script" or not element.raw
            for name in given.keys() & {"href", "src", "action"}:
                assert re.match(r"/(?!/)|[?#]", given[name]), (path, given)
    for file in re.findall(r'"(/static/[^"]+)"', visitor.get("/sign-in").text):
        assert visitor.get(file).status_code == 200


def test_ui_prints_a_link_that_signs_in_without_holding_the_token(site, visitor):
    link = site.cli("ui", "traces?status=error", "--no-browser").stdout.split()[-1]
    assert world.FULL not in link
    assert visitor.get(link).headers["location"] == "/traces?status=error"
    assert visitor.get("/traces").status_code == 200


def test_ui_opens_the_local_folder_in_the_browser_until_interrupted(tmp_path):
    browser = tmp_path / "browser"
    browser.write_text('#!/bin/sh\necho "$1" > opened.new && mv opened.new opened\n')
    browser.chmod(0o755)
    env = clean_env(BROWSER=browser)
    # Run as a shell's background job, this process ignores Ctrl-C, and so would its child.
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    ui = subprocess.Popen([CLI, "ui"], cwd=tmp_path, env=env, stdout=subprocess.PIPE)
    signal.signal(signal.SIGINT, before)
    with ui:
        try:
            printed = ui.stdout.readline().decode().split()[-1]
            eventually((tmp_path / "opened").exists)
            for link in ((tmp_path / "opened").read_text().strip(), printed):
                with httpx.Client(trust_env=False, follow_redirects=True) as client:
                    assert "otel-evals ui" in client.get(link.partition("/sign-in")[0]).text
                    assert "No traces yet" in client.get(link).text
        finally:
            ui.send_signal(signal.SIGINT)
    assert ui.returncode == 0
    eventually(lambda: not (tmp_path / ".otel-evals/owner.json").exists())
