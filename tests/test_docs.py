"""The docs' examples run, their links lead somewhere, and the generated pages are current.

On each page, in a fresh folder: a block that starts with `# file: NAME` is saved under that name,
the other `python` blocks run in order as one script, `yaml` blocks must be good configs, and `sql`
blocks must run. A fragment that needs a hosted model is fenced as `py`, and must only parse.
"""

import ast
import re

import pytest

from tests import reference
from tests.harness import ROOT, eventually, run_script

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md"))]
# What the examples' configs expect to find in the environment.
VARIABLES = re.compile(r"\$\{(\w+)\}")


def blocks(page, language):
    text = page.read_text(encoding="utf-8")
    return re.findall(rf"^```{language}\n(.*?)^```$", text, re.MULTILINE | re.DOTALL)


def save_files(page, folder):
    """Save the page's files, and return its other Python blocks."""
    for block in blocks(page, "python") + blocks(page, "yaml"):
        if named := re.match(r"# file: (\S+)", block):
            (folder / named[1]).write_text(block, encoding="utf-8")
    return [block for block in blocks(page, "python") if not block.startswith("# file:")]


def with_blocks(language):
    chosen = [page for page in PAGES if blocks(page, language)]
    return pytest.mark.parametrize("page", chosen, ids=lambda page: page.name)


@with_blocks("python")
def test_python_examples_run(page, tmp_path):
    assert "Traceback" not in run_script("\n".join(save_files(page, tmp_path)), tmp_path).stderr


@with_blocks("py")
def test_fragments_parse(page):
    for block in blocks(page, "py"):
        compile(block, page.name, "exec", flags=ast.PyCF_ALLOW_TOP_LEVEL_AWAIT)


@with_blocks("sql")
def test_sql_examples_run(page, collector):
    for block in blocks(page, "sql"):
        collector.sql(block, [None] * len(re.findall(r"\s\?", block)) or None)


def test_config_examples_are_accepted(start_collector):
    names = {name for page in PAGES for name in VARIABLES.findall(page.read_text(encoding="utf-8"))}
    collector = start_collector(**dict.fromkeys(names, "http://127.0.0.1:1"))
    for page in PAGES:
        save_files(page, collector.folder)
        for block in blocks(page, "yaml"):
            seen = len(collector.log)
            collector.write_config(f"{block}\n# {seen}")
            outcome = eventually(
                lambda seen=seen: re.search("Reloaded|Keeping the last.*", collector.log[seen:])
            )
            assert outcome[0] == "Reloaded", page.name


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```", "", page.read_text(encoding="utf-8"), flags=re.DOTALL)
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.MULTILINE)
            slugs = [re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings]
            assert anchor in slugs, f"{path}#{anchor}"


def test_the_readme_lists_every_page():
    readme = PAGES[0].read_text(encoding="utf-8")
    assert [page.name for page in ROOT.glob("docs/*.md") if f"docs/{page.name}" not in readme] == []


def test_generated_pages_are_current():
    for page, text in reference.pages().items():
        assert page.read_text(encoding="utf-8") == text, "Run `make reference`."


def test_every_setting_and_relation_is_described(collector):
    for path, _, model in reference.sections():
        assert [name for name, f in model.model_fields.items() if not f.description] == [], path
    for relation in collector.http.get("/api/schema").json():
        assert relation["description"], relation["name"]
