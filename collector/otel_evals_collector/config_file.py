"""Reading the config file, and listing every fault in it with its place."""

import difflib
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any, get_args

import yaml
from pydantic import BaseModel, ValidationError

from otel_evals.errors import ConfigError
from otel_evals_collector.config import Config
from otel_evals_collector.section import Fault

Check = Callable[[Config], Iterable[Fault]]


class ConfigFile:
    """One reading of the file. `config` holds its well-formed entries, even if others are not."""

    def __init__(self, path: Path | None) -> None:
        self._path = path
        self._faults: list[Fault] = []
        self._places: dict[str, list[int]] = {}  # each kept entry's index in the file
        self._root: yaml.Node | None = None
        self.config = self._validated(self._parsed(path)) if path else Config()
        if path:
            self.config._folder = path.absolute().parent

    def accepted(self, check: Check) -> Config:
        """The config, unless it or `check` has found any fault."""
        faults = self._faults + [self._in_file(fault) for fault in check(self.config)]
        if faults:
            lines = sorted((self._line(fault), _dotted(fault), fault.message) for fault in faults)
            listed = "".join(f"\n  line {n}, {place}: {text}" for n, place, text in lines)
            count = "1 fault" if len(faults) == 1 else f"{len(faults)} faults"
            raise ConfigError(f"{self._path} has {count}:{listed}")
        return self.config

    def _parsed(self, path: Path) -> dict[str, Any]:
        try:
            content = path.read_bytes()
            self._root = yaml.compose(content, yaml.SafeLoader)
            data = yaml.safe_load(content)
        except OSError as error:
            raise ConfigError(f"Cannot read {path}: {error.strerror}.") from error
        except yaml.YAMLError as error:
            reason = str(error).replace('in "<byte string>", ', "at ")
            raise ConfigError(f"{path} is not valid YAML in UTF-8: {reason}") from error
        if not isinstance(data, dict | None):
            raise ConfigError(f"{path} must hold sections such as `rules:` and `policies:`.")
        self._faults += _repeated_keys(self._root, (), set())
        return {name: section for name, section in (data or {}).items() if section is not None}

    def _validated(self, data: dict[str, Any]) -> Config:
        try:
            return Config.model_validate(data)
        except ValidationError as error:
            faults = [Fault(each["loc"], _worded(each)) for each in error.errors()]
        self._faults += faults
        broken = {fault.path[:2] for fault in faults}
        sections = {path[0] for path in broken}
        kept = {}
        for name, section in data.items():
            if name not in sections and name in Config.model_fields:
                kept[name] = section
            elif isinstance(section, list) and (name,) not in broken:
                self._places[name] = [n for n in range(len(section)) if (name, n) not in broken]
                kept[name] = [section[n] for n in self._places[name]]
        return Config.model_validate(kept)

    def _in_file(self, fault: Fault) -> Fault:
        match fault.path:
            case (str(name), int(index), *rest) if name in self._places:
                return Fault((name, self._places[name][index], *rest), fault.message)
        return fault

    def _line(self, fault: Fault) -> int:
        node, line = self._root, 0
        for step in fault.path:
            if isinstance(node, yaml.SequenceNode) and step in range(len(node.value)):
                node = node.value[step]
                line = node.start_mark.line
            elif isinstance(node, yaml.MappingNode):
                for key, value in node.value:
                    if key.value == step:
                        node, line = value, key.start_mark.line
        return line + 1


def _repeated_keys(
    node: yaml.Node | None, path: tuple[str | int, ...], visited: set[int]
) -> Iterator[Fault]:
    """YAML keeps the last of two equal keys, which would silently drop the first one's rules."""
    if id(node) in visited:
        return
    visited.add(id(node))
    if isinstance(node, yaml.SequenceNode):
        for index, child in enumerate(node.value):
            yield from _repeated_keys(child, (*path, index), visited)
    elif isinstance(node, yaml.MappingNode):
        seen = set()
        for key, child in node.value:
            name = str(key.value)
            if name in seen:
                yield Fault((*path, name), "this key is given twice")
            seen.add(name)
            yield from _repeated_keys(child, (*path, name), visited)


def _worded(error: Any) -> str:
    if error["type"] == "missing":
        return "this key is required"
    if error["type"] != "extra_forbidden":
        return str(error["msg"]).removeprefix("Value error, ")
    known = _keys_at(error["loc"][:-1])
    if close := difflib.get_close_matches(str(error["loc"][-1]).lower(), known, 1):
        return f"unknown key; did you mean '{close[0]}'?"
    return f"unknown key; the keys here are {', '.join(known)}"


def _keys_at(path: tuple[str | int, ...]) -> list[str]:
    model: type[BaseModel] = Config
    for step in path:
        if isinstance(step, str) and step in model.model_fields:
            model = _model_in(model.model_fields[step].annotation) or model
    return [field.alias or name for name, field in model.model_fields.items()]


def _model_in(annotation: Any) -> type[BaseModel] | None:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        return annotation
    return next(filter(None, map(_model_in, get_args(annotation))), None)


def _dotted(fault: Fault) -> str:
    steps = (f"[{step}]" if isinstance(step, int) else f".{step}" for step in fault.path)
    return "".join(steps).removeprefix(".")
