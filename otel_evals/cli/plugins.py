"""Tasks and evaluators on the command line: naming them, their options, and listing them."""

import inspect
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from otel_evals.cli import arguments
from otel_evals.cli.arguments import AsJson, repeatable
from otel_evals.errors import InvalidInput, OtelEvalsError

if TYPE_CHECKING:
    from otel_evals.evaluators import Evaluator
    from otel_evals.registry import Registry

app = typer.Typer()

Texts = list[str] | None
Evaluators = Annotated[
    Texts,
    repeatable(
        "--evaluator",
        "E",
        "A name, module:attr, file.py:attr, or '{type: NAME, option: value}'.",
        "-e",
    ),
]
EvaluatorOptions = Annotated[
    Texts, repeatable("--evaluator-option", "[E.]KEY=VALUE", "An option of the evaluator E.")
]
Mappings = Annotated[
    Texts, repeatable("--map", "PARAM=KEY", "Where evaluators' parameter PARAM comes from.")
]
Imports = Annotated[
    Texts, repeatable("--import", "MODULE", "A module or file that registers names.")
]


@app.command()
def tasks(imports: Imports = None, as_json: AsJson = False) -> None:
    """List the tasks that can be named."""
    from otel_evals.tasks import TaskRegistry

    load(imports)
    _load_folder("tasks")
    _list(TaskRegistry, as_json)


@app.command()
def evaluators(imports: Imports = None, as_json: AsJson = False) -> None:
    """List the evaluators that can be named."""
    from otel_evals.evaluators import EvaluatorRegistry

    load(imports)
    _load_folder("evaluators")
    _list(EvaluatorRegistry, as_json)


def load(modules: Iterable[str] | None) -> None:
    from otel_evals import registry

    for module in modules or ():
        registry.load(f"{module}:__name__", Path.cwd())


def build_task(name: str, options: Texts) -> Any:
    from otel_evals.tasks.registry import TaskRegistry, build

    _find(name, TaskRegistry, "tasks")
    return build(name, arguments.typed_pairs("--task-option", options))


def build_evaluators(given: Sequence[str], options: Texts) -> list["Evaluator"]:
    from otel_evals.evaluators.registry import EvaluatorRegistry, build

    specs = [*map(_spec, given)]
    for key, value in arguments.typed_pairs("--evaluator-option", options).items():
        owner, _, option = key.rpartition(".")
        meant = [s for s in specs if owner in ("", s["type"], s["type"].rpartition(":")[2])]
        if len(meant) != 1:
            raise InvalidInput(
                f"--evaluator-option {key} fits {len(meant)} evaluators. Put one's name and a dot "
                "before the option, or write --evaluator '{type: NAME, option: value}'."
            )
        meant[0][option] = value
    for spec in specs:
        _find(spec["type"], EvaluatorRegistry, "evaluators")
    return [*map(build, specs)]


def _spec(text: str) -> dict[str, Any]:
    if not text.lstrip().startswith("{"):
        return {"type": text}
    import yaml

    try:
        spec = yaml.safe_load(text)
    except yaml.YAMLError as error:
        problem = getattr(error, "problem", error)
        raise InvalidInput(f"--evaluator {text} is not JSON or YAML: {problem}.") from error
    if not isinstance(spec, dict) or not isinstance(spec.get("type"), str):
        raise InvalidInput(f"--evaluator {text} needs a `type`, as in '{{type: exact_match}}'.")
    return spec


def _find(name: str, registry: "Registry", folder: str) -> None:
    """Import the folder's file that registers an unknown name, or else all that register any."""
    for mention in (name, ""):
        if ":" not in name and name not in registry.names():
            _load_folder(folder, mention)


def _load_folder(folder: str, mention: str = "") -> None:
    for file in sorted(Path(folder).glob("*.py")):
        source = file.read_bytes()
        if b"Registry.register" in source and mention.encode() in source:
            load([str(file)])


def _list(registry: "Registry", as_json: bool) -> None:
    rows = []
    for name in registry.names():
        try:
            about = (inspect.getdoc(registry.get(name)) or "").partition("\n\n")[0]
        except OtelEvalsError as error:
            about = str(error)
        rows.append({"name": name, "description": " ".join(about.split())})
    if as_json:
        arguments.print_json(rows)
    else:
        arguments.print_table(rows, "")
