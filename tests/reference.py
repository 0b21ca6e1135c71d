"""The generated pages of docs/. `make reference` writes them again."""

import tempfile
import types
from datetime import timedelta
from pathlib import Path
from typing import Annotated, Literal, Union, get_args, get_origin

import orjson
from pydantic import BaseModel

from otel_evals_collector.config import Config
from otel_evals_collector.schema_docs import relations
from otel_evals_collector.store import Store
from tests.harness import ROOT

NOTICE = "<!-- Written by `make reference`. Change the descriptions in {}, not this page. -->"
TYPE_WORDS = {
    str: "text",
    int: "integer",
    float: "number",
    bool: "true or false",
    timedelta: "duration",
    Path: "path",
}
CONFIG_INTRO = """\
The collector reads `otel-evals.yaml` in the folder that it starts in, or the file that `--config`
or (for a local collector) `OTEL_EVALS_CONFIG` names. Every section is optional.

- A fault stops the start. All faults are listed, each with its line.
- An edit takes effect within a second. An edit with a fault is logged, and the last good config
  stays in force.
- A duration is written like `500ms`, `30s`, `15m`, `12h`, `7d` or `2w`.
- Paths are read, and your own modules imported, from the file's folder.
- In `archive`, `forward` and `alerts`, `${NAME}` in a path, URL or header stands for an
  environment variable.

Flags and environment variables are in [Deployment](deployment.md).
"""


def pages():
    return {ROOT / "docs/schema.md": _schema_page(), ROOT / "docs/configuration.md": _config_page()}


def _schema_page():
    with tempfile.TemporaryDirectory() as folder:
        store = Store(Path(folder) / "evals.duckdb")
        found = relations(store)
        store.close()
    parts = [
        "# SQL schema\n",
        NOTICE.format("the schema's SQL files") + "\n",
        "Ids are lower-case hex, and times are in UTC. [SQL](sql.md) has example queries.\n",
        ", ".join(f"[{each['name']}](#{each['name']})" for each in found) + "\n",
    ]
    for relation in found:
        rows = [(f"`{c['name']}`", c["type"], c["description"]) for c in relation["columns"]]
        parts += [f"## {relation['name']}\n", relation["description"] + "\n"]
        parts.append(_table(("Column", "Type", "Meaning"), rows))
    return "\n".join(parts)


def _config_page():
    parts = ["# Configuration\n", NOTICE.format("the config classes") + "\n", CONFIG_INTRO]
    for path, description, model in sections():
        rows = [
            (
                f"`{field.alias or name}`",
                _type(field.annotation),
                _default(field),
                field.description,
            )
            for name, field in model.model_fields.items()
        ]
        parts += [f"## {path}\n\n{description}\n"] if path else []
        parts.append(_table(("Key", "Type", "Default", "Meaning"), rows))
    return "\n".join(parts)


def sections(model=Config, path="", description=""):
    yield path, description, model
    for name, field in model.model_fields.items():
        for inner in _models_in(field.annotation):
            yield from sections(inner, f"{path}.{name}".lstrip("."), field.description)


def _models_in(annotation):
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        return [annotation]
    return [model for argument in get_args(annotation) for model in _models_in(argument)]


def _type(annotation):
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin is Annotated:
        return _type(arguments[0])
    if origin is Literal:
        return ", ".join(f"`{choice}`" for choice in arguments)
    if origin in (Union, types.UnionType):
        return " or ".join(_type(each) for each in arguments if each is not type(None))
    if origin in (list, tuple):
        return f"list ({_type(arguments[0])})"
    return TYPE_WORDS.get(annotation, "mapping" if origin or _models_in(annotation) else "any")


def _default(field):
    value = field.get_default(call_default_factory=True)
    if field.is_required():
        return "required"
    if value is None or value in ([], {}, ()) or isinstance(value, BaseModel):
        return ""
    if isinstance(value, timedelta):
        seconds = value.total_seconds()
        return f"`{seconds / 60:g}m`" if seconds % 60 == 0 else f"`{seconds:g}s`"
    return f"`{value if isinstance(value, str) else orjson.dumps(value).decode()}`"


def _table(header, rows):
    lines = [header, ["---"] * len(header), *rows]
    return "".join(
        "| " + " | ".join((cell or "").replace("|", "\\|") for cell in line) + " |\n"
        for line in lines
    )


if __name__ == "__main__":
    for page, text in pages().items():
        page.write_text(text, encoding="utf-8")
