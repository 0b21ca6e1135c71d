"""What every section of the config file is made of."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import timedelta
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict

from otel_evals.units import duration


class Section(BaseModel):
    """A misspelt key is a fault, never a silent default."""

    model_config = ConfigDict(extra="forbid", frozen=True)


@dataclass(frozen=True)
class Fault:
    """Something wrong in the config, and where: `("rules", 0, "where")`."""

    path: tuple[str | int, ...]
    message: str


def _duration(value: Any) -> timedelta:
    return value if isinstance(value, timedelta) else duration(str(value))


Duration = Annotated[timedelta, BeforeValidator(_duration)]


def repeated_names(section: str, names: Iterable[str]) -> Iterator[Fault]:
    seen = set()
    for index, name in enumerate(names):
        if name in seen:
            yield Fault((section, index, "name"), f"an earlier entry is also named {name!r}")
        seen.add(name)
