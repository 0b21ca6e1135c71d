"""How datasets and experiments travel between the library and the collector."""

import json
import time
from collections.abc import Callable, Iterator, Mapping
from typing import Annotated, Any, TypeVar

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationError

from otel_evals import connection
from otel_evals.datasets.values import encoded, without_collection
from otel_evals.errors import InvalidInput, Unavailable

T = TypeVar("T")

PARTS = ("inputs", "expected_outputs", "metadata", "extras")
SOURCES = ("source_name", "source_id", "source_trace_id", "source_span_id")
ITEM_COLUMNS = ("item_id", *PARTS, *SOURCES)
BATCH_BYTES = 4 << 20
MAX_ROW_BYTES = 32 << 20


def _not_blank(name: str) -> str:
    if not name.strip():
        raise ValueError("it cannot be blank")
    return name


Name = Annotated[str, Field(max_length=256), AfterValidator(_not_blank)]
Id = Annotated[str, Field(pattern=r"^[0-9a-f-]{16,36}$")]


class Message(BaseModel):
    """A request's body. The sender chooses new ids, so sending it twice changes nothing."""

    model_config = ConfigDict(extra="forbid", defer_build=True)

    def __init__(self, **fields: Any) -> None:
        try:
            super().__init__(**fields)
        except ValidationError as error:
            fault = error.errors()[0]
            place = ".".join(map(str, fault["loc"]))
            raise InvalidInput(f"`{place}` is not valid: {fault['msg']}.") from None


class NewProject(Message):
    id: Id
    name: Name
    exist_ok: bool = False


class NewApplication(NewProject):
    project_id: str


class NewDataset(NewProject):
    project: str = "default"
    application_id: str | None = None
    description: str | None = None
    metadata: Mapping[str, Any] = {}


class Edit(Message):
    """What is None stays as it is."""

    name: Name | None = None
    description: str | None = None
    metadata: Mapping[str, Any] | None = None


class ItemBatch(Message):
    """Rows of `ITEM_COLUMNS`, with the four parts as JSON text."""

    rows: list[tuple[str, str, str, str, str, str | None, str | None, str | None, str | None]]


class Change(Message):
    """Makes one version out of the `count` items that were sent for it."""

    count: int = 0
    remove: list[str] = []
    replace_same_id: bool = False
    replace_all: bool = False


def read(path: str, **params: Any) -> Any:
    return connection.current().call("GET", path, params=_given(params))


def write(
    method: str, path: str, body: Message | bytes = b"", *, patience_s: float = 3, **params: Any
) -> Any:
    """Every write is safe to repeat, so one that got no answer is sent again."""
    if isinstance(body, Message):
        body = encoded(body)
    deadline = None
    while True:
        try:
            return connection.current().call(method, path, content=body, params=_given(params))
        except Unavailable:
            deadline = deadline or time.monotonic() + patience_s
            if time.monotonic() > deadline:
                raise
            time.sleep(0.5)


def rows(path: str, build: Callable[[list[Any]], T], **params: Any) -> Iterator[T]:
    """What `build` makes of each row of a paged answer, however many there are."""
    after: int | None = 0
    while after is not None:
        query = _given(params) | {"after": after}
        body = connection.current().request("GET", path, params=query).content
        with without_collection():
            page = json.loads(body)  # it keeps integers of any size, and any stored depth
            built, after = [*map(build, page.pop("rows"))], page["next"]
        yield from built


def _given(params: dict[str, Any]) -> dict[str, str]:
    return {name: str(value) for name, value in params.items() if value is not None}
