"""Prompt templates: Jinja in a sandbox, with nothing escaped and no value expanded in turn."""

import functools
from collections.abc import Mapping
from typing import Any

import jinja2
from jinja2 import meta
from jinja2.sandbox import ImmutableSandboxedEnvironment

from otel_evals.errors import InvalidInput
from otel_evals.evaluators.text import as_text


def _printed(value: Any) -> Any:
    if isinstance(value, jinja2.Undefined):
        return value
    return "" if value is None else as_text(value)


_JINJA = ImmutableSandboxedEnvironment(
    undefined=jinja2.StrictUndefined,
    finalize=_printed,
    keep_trailing_newline=True,
    # `{#` in a rubric is text, not the start of a comment.
    comment_start_string="\0{#",
)
# `range`, `dict` and the like would hide a sample's values of the same names.
_JINJA.globals.clear()


def variables_of(template: str) -> set[str]:
    """The names that the template reads. Raises InvalidInput if it cannot be compiled."""
    try:
        _compiled(template)
        return meta.find_undeclared_variables(_JINJA.parse(template))
    except jinja2.TemplateSyntaxError as error:
        raise InvalidInput(
            f"Line {error.lineno} of the prompt template is wrong: {error.message}."
            " To show double braces as they are, put them between {% raw %} and {% endraw %}."
        ) from None


def render(template: str, values: Mapping[str, Any]) -> str:
    try:
        return _compiled(template).render(values)
    except jinja2.TemplateError as error:
        raise InvalidInput(f"The prompt template cannot be filled: {error}.") from None


@functools.lru_cache(maxsize=1024)
def _compiled(template: str) -> jinja2.Template:
    return _JINJA.from_string(template)
