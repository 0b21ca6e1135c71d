"""A rule's `where`, sampling and exclusions, as one checked SQL condition."""

import json
from typing import Any

import duckdb
import pyarrow as pa

from otel_evals.errors import InvalidInput
from otel_evals_collector.scoring.config import Rule
from otel_evals_collector.store import Store


def condition_of(store: Store, rule: Rule) -> str:
    """True or false for each row, never NULL. Raises InvalidInput for a bad `where`."""
    terms = ["true" if rule.target == "session" else "is_judge IS NOT TRUE"]
    if not rule.include_experiments:
        terms.append("experiment_id IS NULL")
    if rule.sample < 1:
        key = "session_id" if rule.target == "session" else "trace_id"
        terms.append(f"md5_number_lower({key}) < {int(rule.sample * 2**64)}")
    if rule.where and rule.where.strip():
        terms.append(f"coalesce({_checked(store, rule.where, f'{rule.target}s')}, false)")
    return f"({' AND '.join(terms)})"


def _checked(store: Store, where: str, view: str) -> str:
    expression = f"(\n{where}\n)"
    try:
        duckdb.SQLExpression(where)
    except duckdb.Error as error:
        raise InvalidInput(_first_lines(error)) from error
    try:
        typed = store.query(f"SELECT {expression} FROM {view} WHERE {expression} LIMIT 0")
    except InvalidInput as error:
        raise InvalidInput(f"{_first_lines(error)} (on the columns of `{view}`)") from error
    if typed.schema.types != [pa.bool_()]:
        raise InvalidInput("this is a value, not a condition such as kind = 'llm'")
    forgiving = _forgiving(store, expression)
    try:
        store.validate(f"SELECT {forgiving} FROM {view}")
    except InvalidInput:  # `try` takes no volatile function, such as random()
        return expression
    return forgiving


def _forgiving(store: Store, expression: str) -> str:
    """A part that fails on a row, as a cast of odd text does, is NULL there and stops no query."""
    with store.cursor() as con:
        [(text,)] = con.execute("SELECT json_serialize_sql(?)", [f"SELECT {expression}"]).fetchall()
        tree = json.loads(text)
        select = tree["statements"][0]["node"]
        select["select_list"] = _tried(select["select_list"])
        [(sql,)] = con.execute("SELECT json_deserialize_sql(?)", [json.dumps(tree)]).fetchall()
    return f"({sql.removeprefix('SELECT ')})"


def _tried(node: Any) -> Any:
    """Put `try` around each side of AND and OR, and around no subquery, which it refuses."""
    if isinstance(node, list):
        return [_tried(item) for item in node]
    if not isinstance(node, dict) or node.get("class") in ("CONSTANT", "COLUMN_REF", "LAMBDA"):
        return node
    if node.get("class", "CONJUNCTION") == "CONJUNCTION" or '"SUBQUERY"' in json.dumps(node):
        return {key: item if key == "subquery" else _tried(item) for key, item in node.items()}
    return {"class": "OPERATOR", "type": "OPERATOR_TRY", "children": [node]}


def _first_lines(error: Exception) -> str:
    """DuckDB's message, without its picture of a query that the user never wrote."""
    return " ".join(str(error).partition("\n\nLINE")[0].split())
