"""Projects and their applications, which group datasets."""

from collections.abc import Iterator
from datetime import datetime
from typing import Any, Self
from uuid import UUID, uuid4

from pydantic import BaseModel

from otel_evals.datasets import wire
from otel_evals.errors import NotFound
from otel_evals.suggestions import suggestion


class Project(BaseModel):
    id: str
    name: str
    created_at: datetime

    @classmethod
    def create(cls, name: str, *, exist_ok: bool = False) -> Self:
        """Raises `Conflict` if the name is taken."""
        new = wire.NewProject(id=str(uuid4()), name=name, exist_ok=exist_ok)
        return cls(**wire.write("POST", "/api/projects", new))

    @classmethod
    def get_or_create(cls, name: str) -> Self:
        return cls.create(name, exist_ok=True)

    @classmethod
    def get_by_id(cls, id_: UUID | str) -> Self:
        return cls(**_one("project", "id", str(id_)))

    @classmethod
    def get_by_name(cls, name: str) -> Self:
        return cls(**_one("project", "name", name))

    @classmethod
    def list(cls) -> Iterator[Self]:
        return (cls(**fields) for fields in wire.read("/api/projects"))


class Application(BaseModel):
    id: str
    name: str
    project_id: str
    created_at: datetime

    @property
    def project(self) -> Project:
        return Project.get_by_id(self.project_id)

    @classmethod
    def create(cls, name: str, project_id: UUID | str, *, exist_ok: bool = False) -> Self:
        """Raises `Conflict` if the project has an application of this name."""
        new = wire.NewApplication(
            id=str(uuid4()), name=name, project_id=str(project_id), exist_ok=exist_ok
        )
        return cls(**wire.write("POST", "/api/applications", new))

    @classmethod
    def get_or_create(cls, name: str, project_id: UUID | str) -> Self:
        return cls.create(name, project_id, exist_ok=True)

    @classmethod
    def get_by_id(cls, id_: UUID | str) -> Self:
        return cls(**_one("application", "id", str(id_)))

    @classmethod
    def get_by_name(cls, name: str, project_id: UUID | str) -> Self:
        return cls(**_one("application", "name", name, project_id=project_id))

    @classmethod
    def list(cls, project_id: UUID | str | None = None) -> Iterator[Self]:
        return (cls(**fields) for fields in wire.read("/api/applications", project_id=project_id))


def _one(kind: str, field: str, value: str, **scope: Any) -> dict[str, Any]:
    known: dict[str, dict[str, Any]] = {
        fields[field]: fields for fields in wire.read(f"/api/{kind}s", **scope)
    }
    if value not in known:
        raise NotFound(f"No {kind} has the {field} {value!r}.{suggestion(value, known)}")
    return known[value]
