"""`otel-evals create-dataset` and `otel-evals datasets`."""

from itertools import islice
from pathlib import Path
from typing import Annotated

import typer

from otel_evals.cli import arguments
from otel_evals.cli.arguments import AsJson, FileFormat, Limit, OutputFile, Yes, repeatable
from otel_evals.errors import Conflict, InvalidInput

app = typer.Typer()
group = typer.Typer(help="List, show, export or delete datasets.")
app.add_typer(group, name="datasets")

Name = Annotated[str, typer.Argument(help="The dataset's name or id.")]
Version = Annotated[int | None, typer.Option(help="An earlier version.")]
Names = list[str] | None


@app.command()
def create_dataset(
    name: Annotated[str, typer.Option("--name", "-n", help="The dataset's name.")],
    path_to_csv: Annotated[Path | None, typer.Option("--path-to-csv", "-p")] = None,
    path_to_jsonl: Path | None = None,
    sql: Annotated[str | None, typer.Option(help="A query whose rows become the items.")] = None,
    inputs: Annotated[
        Names, repeatable("--input", "COLUMN", "An input; by default all columns not named.")
    ] = None,
    expected: Annotated[Names, repeatable("--expected", "COLUMN", "An expected output.")] = None,
    metadata: Annotated[Names, repeatable("--metadata", "COLUMN", "Metadata.")] = None,
    extras: Annotated[Names, repeatable("--extra", "COLUMN", "An extra, such as context.")] = None,
    json_columns: Annotated[
        Names, repeatable("--json-column", "COLUMN", "A column whose cells hold JSON.")
    ] = None,
    id_column: Annotated[str, typer.Option(help="The items' ids, or '' for new ones.")] = "id",
    description: str | None = None,
    append: Annotated[bool, typer.Option("--append", help="Add to it if it exists.")] = False,
    replace: Annotated[bool, typer.Option("--replace", help="Replace its items.")] = False,
    as_json: AsJson = False,
) -> None:
    """Make a dataset from a CSV file, a JSONL file or a query."""
    from otel_evals.datasets import Dataset

    if sum(source is not None for source in (path_to_csv, path_to_jsonl, sql)) != 1:
        raise InvalidInput("Give one of --path-to-csv, --path-to-jsonl and --sql.")
    if append and replace:
        raise InvalidInput("Give --append or --replace, not both.")
    existing = {dataset.id for dataset in Dataset.list()}
    dataset = Dataset.get_or_create(name, description=description)
    if dataset.version and not (append or replace):
        raise Conflict(f"The dataset {name!r} exists already. Use --append or --replace.")
    columns = inputs, expected, metadata, extras, id_column or None
    try:
        if path_to_csv:
            ids = dataset.insert_from_csv_file(
                path_to_csv, *columns, json_columns=json_columns, replace=replace
            )
        elif path_to_jsonl:
            ids = dataset.insert_from_jsonl_file(
                path_to_jsonl, *columns, json_keys=json_columns, replace=replace
            )
        else:
            ids = dataset.insert_from_sql(
                sql or "", *columns, json_columns=json_columns, replace=replace
            )
        if not dataset.version:
            raise InvalidInput(f"{path_to_csv or path_to_jsonl or 'The query'} has no rows.")
    except BaseException:
        if dataset.id not in existing and not dataset.refresh().version:
            dataset.delete()
        raise
    if as_json:
        arguments.print_json(dataset)
    else:
        arguments.say(
            f"Added {len(ids)} items to {dataset.name} ({dataset.id}). "
            f"Version {dataset.version} has {dataset.item_count}."
        )


@group.callback(invoke_without_command=True)
def _by_default(context: typer.Context, as_json: AsJson = False) -> None:
    if context.invoked_subcommand is None:
        listing(as_json)


@group.command("list")
def listing(as_json: AsJson = False) -> None:
    """List the datasets."""
    from otel_evals.datasets import Dataset

    datasets = [*Dataset.list()]
    if as_json:
        return arguments.print_json(datasets)
    fields = ("name", "project", "item_count", "version", "updated_at", "id")
    rows = [{field: getattr(dataset, field) for field in fields} for dataset in datasets]
    return arguments.print_table(rows, "No datasets yet. Make one with create-dataset.")


@group.command()
def show(name: Name, version: Version = None, limit: Limit = 10, as_json: AsJson = False) -> None:
    """Show a dataset and its first items."""
    from otel_evals.datasets import Dataset, export

    dataset = Dataset.get_by_name(name)
    items = [*islice(dataset.get_items(version), limit)]
    if as_json:
        fields = dataset.model_dump() | {"versions": dataset.versions(), "items": items}
        return arguments.print_json(fields)
    arguments.say(
        f"{dataset.name} ({dataset.id}): {dataset.item_count} items in version {dataset.version}. "
        f"{dataset.description or ''}\n"
    )
    return arguments.print_table([*map(export.flattened, items)], "No items.")


@group.command()
def export(
    name: Name, output: OutputFile = None, format: FileFormat = None, version: Version = None
) -> None:
    """Write a dataset's items in a form that imports again as the same items."""
    from otel_evals.datasets import Dataset
    from otel_evals.datasets.export import WRITERS

    arguments.export(Dataset.get_by_name(name).get_items(version), WRITERS, output, format)


@group.command()
def delete(name: Name, yes: Yes = False) -> None:
    """Delete a dataset. Experiments keep the items that they ran on."""
    from otel_evals.datasets import Dataset

    dataset = Dataset.get_by_name(name)
    arguments.confirm(f"Delete {dataset.name} and its {dataset.item_count} items?", yes)
    dataset.delete()
    arguments.say(f"Deleted {dataset.name} ({dataset.id}).")
