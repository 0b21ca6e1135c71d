"""Rebuilding lists and maps that were flattened into attributes such as `prompt.0.role`."""

from collections.abc import Callable, Iterable
from typing import Any

from otel_evals_collector.dialects.dialect import Flat
from otel_evals_collector.ingest.records import Attributes

Rebuild = Callable[[Attributes], Any]

MAX_SEGMENTS = 10


def rebuilder(source: Flat, keys: Iterable[str]) -> Rebuild | None:
    """A function that rebuilds the list from any attributes that have these keys."""
    prefix = source.prefix + "."
    tree: dict[str, Any] = {}
    for key in keys:
        if key.startswith(prefix):
            path = key[len(prefix) :].split(".", MAX_SEGMENTS)
            if _is_index(path[0]):
                _place(tree, [step for step in path if step not in source.wrappers], key)
    return _compile(tree) if tree else None


def _is_index(step: str) -> bool:
    return step.isdecimal() and len(step) < 10


def _place(tree: dict[str, Any], path: list[str], key: str) -> None:
    for step in path[:-1]:
        tree = tree.setdefault(step, {})
        if isinstance(tree, str):
            return
    tree.setdefault(path[-1], key)


def _compile(tree: dict[str, Any] | str) -> Rebuild:
    if isinstance(tree, str):
        return lambda attributes: attributes[tree]
    if all(map(_is_index, tree)):
        items = [_compile(tree[index]) for index in sorted(tree, key=int)]
        return lambda attributes: [item(attributes) for item in items]
    leaves = [(name, key) for name, key in tree.items() if isinstance(key, str)]
    branches = [(name, _compile(node)) for name, node in tree.items() if isinstance(node, dict)]

    def rebuild(attributes: Attributes) -> dict[str, Any]:
        value = {}
        for name, key in leaves:
            value[name] = attributes[key]
        for name, branch in branches:
            value[name] = branch(attributes)
        return value

    return rebuild
