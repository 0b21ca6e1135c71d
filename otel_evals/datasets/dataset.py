"""A named, versioned set of test cases."""

from __future__ import annotations

import builtins
import os
from collections.abc import Iterable, Iterator, Mapping
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self
from uuid import UUID, uuid4

from otel_evals import connection
from otel_evals.datasets import export, sources, wire
from otel_evals.datasets.columns import Columns, Names
from otel_evals.datasets.csv_file import csv_rows
from otel_evals.datasets.entity import Entity
from otel_evals.datasets.items import DatasetItem, NewDatasetItem, Row
from otel_evals.datasets.jsonl_file import jsonl_rows
from otel_evals.datasets.upload import upload

if TYPE_CHECKING:
    import pandas

    from otel_evals.query import Params

Ids = builtins.list[str]
Items = Iterable[NewDatasetItem | DatasetItem | Mapping[str, Any]]
File = str | os.PathLike[str]


class Dataset(Entity):
    """Every change makes a version, and takes effect whole or not at all.

        dataset = Dataset.get_or_create("qa")
        dataset.insert_from_csv_file("qa.csv", ["question"], ["answer"], replace=True)

    Each `insert…` returns the new items' ids. With `replace=True` the new items take the place of
    all the current ones. `version` and `item_count` are as of this object's last call.
    """

    route = "/api/datasets"

    name: str
    project: str
    application_id: str | None
    description: str | None
    metadata: dict[str, Any]
    version: int
    item_count: int
    created_at: datetime
    updated_at: datetime

    @classmethod
    def create(
        cls,
        name: str,
        application_id: UUID | str | None = None,
        description: str | None = None,
        metadata: Mapping[str, Any] | None = None,
        *,
        exist_ok: bool = False,
    ) -> Self:
        """Raises `Conflict` if the application, or else the project, has this name already."""
        new = wire.NewDataset(
            id=str(uuid4()),
            name=name,
            project=connection.current().project,
            application_id=str(application_id) if application_id else None,
            description=description,
            metadata=metadata or {},
            exist_ok=exist_ok,
        )
        return cls(**wire.write("POST", "/api/datasets", new))

    @classmethod
    def get_or_create(
        cls,
        name: str,
        application_id: UUID | str | None = None,
        description: str | None = None,
        metadata: Mapping[str, Any] | None = None,
    ) -> Self:
        """Callers that race all get the same dataset."""
        return cls.create(name, application_id, description, metadata, exist_ok=True)

    @classmethod
    def get_by_name(cls, name: str, application_id: UUID | str | None = None) -> Self:
        """`name` may also be an id."""
        scope = {"project": connection.current().project, "application_id": application_id}
        return cls(**wire.read("/api/datasets/find", name=name, **scope))

    @classmethod
    def list(cls, application_id: UUID | str | None = None) -> Iterator[Self]:
        found = wire.read("/api/datasets", application_id=application_id)
        return (cls(**fields) for fields in found)

    # Changing the items

    def insert(self, items: Items, *, replace: bool = False) -> Ids:
        """Add items. An id that the dataset has already raises `Conflict`."""
        return self._change(sources.item_rows(items), replace_all=replace)

    add_items = add_testcases = insert

    def upsert(self, items: Items) -> Ids:
        """Add items, each in the place of any current item with its id."""
        return self._change(sources.item_rows(items), replace_same_id=True)

    def delete_items(self, ids: Iterable[str] | str) -> None:
        self._change((), remove=[ids] if isinstance(ids, str) else [*map(str, ids)])

    def insert_from_csv_file(
        self,
        file_path: File,
        input_columns: Names = None,
        expected_output_columns: Names = None,
        metadata_columns: Names = None,
        extras_columns: Names = None,
        id_column: str | None = "id",
        source_name_column: str | None = "source_name",
        source_id_column: str | None = "source_id",
        *,
        json_columns: Names = None,
        replace: bool = False,
    ) -> Ids:
        """Cells stay the text that they are, except in `json_columns`."""
        columns = Columns.of(
            *(input_columns, expected_output_columns, metadata_columns, extras_columns),
            json=json_columns,
            id=id_column,
            source_name=source_name_column,
            source_id=source_id_column,
        )
        return self._change(csv_rows(Path(file_path), columns), replace_all=replace)

    def insert_from_jsonl_file(
        self,
        file_path: File,
        input_keys: Names = None,
        expected_output_keys: Names = None,
        metadata_keys: Names = None,
        extras_keys: Names = None,
        id_key: str | None = "id",
        source_name_key: str | None = "source_name",
        source_id_key: str | None = "source_id",
        *,
        json_keys: Names = None,
        replace: bool = False,
    ) -> Ids:
        columns = Columns.of(
            *(input_keys, expected_output_keys, metadata_keys, extras_keys),
            json=json_keys,
            id=id_key,
            source_name=source_name_key,
            source_id=source_id_key,
        )
        return self._change(jsonl_rows(Path(file_path), columns), replace_all=replace)

    def insert_from_pandas(
        self,
        df: pandas.DataFrame,
        input_columns: Names = None,
        expected_output_columns: Names = None,
        metadata_columns: Names = None,
        extras_columns: Names = None,
        id_column: str | None = "id",
        source_name_column: str | None = "source_name",
        source_id_column: str | None = "source_id",
        *,
        json_columns: Names = None,
        replace: bool = False,
    ) -> Ids:
        """Values keep their types, and a missing one becomes None."""
        columns = Columns.of(
            *(input_columns, expected_output_columns, metadata_columns, extras_columns),
            json=json_columns,
            id=id_column,
            source_name=source_name_column,
            source_id=source_id_column,
        )
        return self._change(sources.frame_rows(df, columns), replace_all=replace)

    def insert_from_sql(
        self,
        query: str,
        input_columns: Names = None,
        expected_output_columns: Names = None,
        metadata_columns: Names = None,
        extras_columns: Names = None,
        id_column: str | None = "id",
        *,
        params: Params | None = None,
        json_columns: Names = None,
        replace: bool = False,
    ) -> Ids:
        """An item a row. Columns called `trace_id` and `span_id` link it to its source."""
        columns = Columns.of(
            *(input_columns, expected_output_columns, metadata_columns, extras_columns),
            json=json_columns,
            id=id_column,
        )
        return self._change(sources.query_rows(query, params, columns), replace_all=replace)

    def add_items_from_spans(
        self,
        spans: Iterable[Any] | None = None,
        mapping: Mapping[str, Mapping[str, str]] | None = None,
        start_time: datetime | str | None = None,
        end_time: datetime | str | None = None,
        *,
        where: str | None = None,
        params: Params | None = None,
    ) -> Ids:
        """Turn recorded spans into items that are linked to them.

        Name the `spans` (span ids, trace ids for their roots, or dicts of both), or choose them
        with SQL over the `spans` view: `where="name = 'answer'"`. Adding a span again replaces
        its item.
        """
        rows = sources.span_rows(spans, mapping, start_time, end_time, where, params)
        return self._change(rows, replace_same_id=True)

    def _change(self, rows: Iterable[tuple[str, Row]], **options: Any) -> Ids:
        ids = upload(self.id, rows, wire.Change(**options))
        self.refresh()
        return ids

    # Reading them

    def get_items(self, version: int | None = None) -> Iterator[DatasetItem]:
        """The items in order, as they are now or as they were at `version`."""
        return items_of(self.id, self.refresh().version if version is None else version)

    get_testcases = get_items

    def versions(self) -> builtins.list[dict[str, Any]]:
        """For each version: its number, how many items it added and removed, and when."""
        return [*wire.read(f"/api/datasets/{self.id}/versions")]

    def export(self, file_path: File, version: int | None = None) -> None:
        """Write a `.csv` or `.jsonl` file. Imported with no columns named, it gives these items."""
        export.to_file(file_path, self.get_items(version), export.WRITERS)

    def df(self, version: int | None = None) -> pandas.DataFrame:
        """A row an item, with columns such as `inputs.question`. Needs the `pandas` extra."""
        import pandas

        return pandas.DataFrame(map(export.flattened, self.get_items(version)))


def items_of(dataset_id: str, version: int) -> Iterator[DatasetItem]:
    path = f"/api/datasets/{dataset_id}/items"
    return wire.rows(path, lambda row: DatasetItem(*row), version=version)
