"""What datasets and experiments share as things that the collector holds."""

from abc import abstractmethod
from collections.abc import Mapping
from typing import Any, ClassVar, Self
from uuid import UUID

from pydantic import BaseModel

from otel_evals.datasets import wire


class Entity(BaseModel):
    route: ClassVar[str]

    id: str

    @classmethod
    @abstractmethod
    def get_by_name(cls, name: str) -> Self: ...

    @classmethod
    def get_by_id(cls, id_: UUID | str) -> Self:
        return cls.get_by_name(str(id_))

    def update(
        self,
        description: str | None = None,
        metadata: Mapping[str, Any] | None = None,
        *,
        name: str | None = None,
    ) -> Self:
        edit = wire.Edit(name=name, description=description, metadata=metadata)
        wire.write("PATCH", f"{self.route}/{self.id}", edit)
        return self.refresh()

    def delete(self) -> None:
        """A dataset's experiments keep their items. An experiment's traces stay."""
        wire.write("DELETE", f"{self.route}/{self.id}")

    def refresh(self) -> Self:
        self.__dict__.update(self.get_by_id(self.id).__dict__)
        return self
