"""Finding evaluators and tasks by name, by import path, or through entry points."""

import hashlib
import importlib
import importlib.util
import inspect
import sys
from collections.abc import Callable, Mapping
from functools import cached_property, reduce
from pathlib import Path
from types import ModuleType
from typing import Any, TypeVar, overload

from otel_evals.errors import Conflict, InvalidInput, NotFound
from otel_evals.suggestions import did_you_mean, suggestion

T = TypeVar("T")


class Registry:
    """Names for classes and functions of one kind.

    A name is looked for among those registered, then the built-ins, then the entry points of
    `group`. `module:attr` and `file.py:attr` need no registration.
    """

    def __init__(self, noun: str, group: str, built_in: Mapping[str, str]) -> None:
        """`built_in` maps names to `module:attr`, imported on first use."""
        self._noun = noun
        self._group = group
        self._built_in = built_in
        self._registered: dict[str, Any] = {}

    @overload
    def register(self, name: str) -> Callable[[T], T]: ...
    @overload
    def register(self, name: str, target: T) -> T: ...
    def register(self, name: str, target: Any = None) -> Any:
        """Name a class, function or instance; without `target`, return a decorator that does."""
        if not isinstance(name, str) or not name or ":" in name:
            raise InvalidInput(f"Register under a name without a colon, not under {name!r}.")
        if target is None:
            return lambda decorated: self.register(name, decorated)
        # The same definition may come again: a notebook's cell is run twice, a file is reloaded.
        holder = self._registered.get(name, target)
        if name in self._built_in or _title(holder) != _title(target):
            raise Conflict(f"Another {self._noun} is already named {name!r}. Choose another name.")
        self._registered[name] = target
        return target

    def names(self) -> list[str]:
        return sorted({*self._registered, *self._built_in, *self._entry_points})

    def get(self, name: str, folder: Path | None = None) -> Any:
        """What `name` stands for. Users' modules are found in `folder`, or the current one."""
        if ":" in name:
            return load(name, folder or Path.cwd())
        if name in self._registered:
            return self._registered[name]
        if path := self._built_in.get(name) or self._entry_points.get(name):
            return load(path)
        raise NotFound(
            f"No {self._noun} is named {name!r}.{did_you_mean(name, self.names())}"
            f" Use module:attr, file.py:attr, or one of: {', '.join(self.names())}."
        )

    def create(
        self, name: str, options: Mapping[str, Any] | None = None, folder: Path | None = None
    ) -> Any:
        """An instance, if `name` stands for a class; otherwise the function or object itself."""
        target = self.get(name, folder)
        if not inspect.isclass(target):
            if options:
                raise InvalidInput(f"{name} is not a class, so it takes no {', '.join(options)}.")
            return target
        return construct(name, target, options or {})

    @cached_property
    def _entry_points(self) -> dict[str, str]:
        from importlib.metadata import entry_points

        return {point.name: point.value for point in entry_points(group=self._group)}


def construct(name: str, cls: Callable[..., T], options: Mapping[str, Any]) -> T:
    """Call a constructor with options that a user typed. Whatever goes wrong is InvalidInput."""
    signature = inspect.signature(cls.__init__ if inspect.isclass(cls) else cls)
    known = [p.name for p in signature.parameters.values() if p.kind is not p.VAR_KEYWORD]
    known = [option for option in known if option not in ("self", "args")]
    try:
        return cls(**options)
    except InvalidInput:
        raise
    except Exception as error:
        hint = ""
        if isinstance(error, TypeError) and known:
            unknown = next((option for option in options if option not in known), "")
            hint = f"{did_you_mean(unknown, known)} Its options: {', '.join(known)}."
        raise InvalidInput(f"{name} cannot be made: {error}.{hint}") from error


def load(path: str, folder: Path | None = None) -> Any:
    """Import `module:attr` or `file.py:attr`. Modules may lie in `folder`, and files below it."""
    source, _, attribute = path.rpartition(":")
    if not source or not attribute:
        raise InvalidInput(f"{path!r} is no import path. Write module:attr or file.py:attr.")
    try:
        if source.endswith(".py"):
            module = _import_file(((folder or Path.cwd()) / source).resolve())
        else:
            if folder:
                _search(folder.resolve())
            module = importlib.import_module(source)
    except (Exception, SystemExit) as error:
        raise InvalidInput(f"Cannot import {source}: {type(error).__name__}: {error}") from error
    try:
        return reduce(getattr, attribute.split("."), module)
    except AttributeError:
        public = [name for name in vars(module) if not name.startswith("_")]
        raise NotFound(f"{source} has no {attribute!r}.{suggestion(attribute, public)}") from None


def _import_file(file: Path) -> ModuleType:
    _search(file.parent)
    # Under its own name where that is free, so that it and `import name` share one module.
    found = file.stem.isidentifier() and _origin(file.stem) == file
    if found:
        return importlib.import_module(file.stem)
    name = f"_file_{hashlib.sha256(bytes(file)).hexdigest()[:12]}"
    if name not in sys.modules:
        spec = importlib.util.spec_from_file_location(name, file)
        assert spec and spec.loader
        module = sys.modules[name] = importlib.util.module_from_spec(spec)
        try:
            spec.loader.exec_module(module)
        except BaseException:
            del sys.modules[name]
            raise
    return sys.modules[name]


def _origin(module: str) -> Path | None:
    if module in sys.modules:
        origin = getattr(sys.modules[module], "__file__", None)
    else:
        origin = getattr(importlib.util.find_spec(module), "origin", None)
    return Path(origin).resolve() if origin else None


def _search(folder: Path) -> None:
    if str(folder) not in sys.path:
        sys.path.insert(0, str(folder))
    importlib.invalidate_caches()


def _title(target: object) -> str:
    return getattr(target, "__qualname__", type(target).__qualname__)
