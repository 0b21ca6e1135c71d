"""The inside of a policy's own process, where users' checks, judges and models run.

Each call runs on a thread of its own, so that streams do not wait for one another.
"""

import inspect
import os
import sys
import threading
import time
import traceback
from collections.abc import Callable
from dataclasses import dataclass, fields
from functools import partial
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

from otel_evals import gateway
from otel_evals.detectors.base import Incremental, Scanner
from otel_evals.errors import InvalidInput, NotFound, OtelEvalsError
from otel_evals.evaluators import registry
from otel_evals.evaluators.base import Evaluator
from otel_evals.evaluators.functions import awaited
from otel_evals.pricing import PriceList
from otel_evals.registry import construct, load
from otel_evals.streaming import threads
from otel_evals.streaming.asking import is_scorer
from otel_evals.streaming.checks import Check
from otel_evals.streaming.rereading import CheckFailed, Judgement
from otel_evals.streaming.results import EarlyStopReason
from otel_evals.suggestions import closest
from otel_evals_collector.guard import built_in
from otel_evals_collector.guard.host import HEARTBEAT_S, Failure, Recipe
from otel_evals_collector.scoring.worker_process import end_with


@dataclass
class _Policy:
    checks: dict[str, Check]
    functions: dict[str, Callable[..., Any]]
    scanners: dict[int, Scanner]

    def feed(self, name: str, key: int, prompt: str | None, text: str, final: bool) -> Judgement:
        if name not in self.checks:
            raise CheckFailed("no longer loads: its module has changed")
        if key not in self.scanners:
            self.scanners[key] = self.checks[name].scanner(prompt)
        reading = self.scanners[key].feed(text, final)
        if type(reading) is Judgement:
            return reading
        # An instance of a user's class would have the collector import the user's module.
        score = None if reading.score is None else float(reading.score)
        return Judgement(score, int(reading.decided), int(reading.start), tuple(reading.findings))

    def call(self, path: str, *arguments: Any) -> EarlyStopReason | bool:
        answer = awaited(self.functions[path](*arguments))
        return answer if isinstance(answer, EarlyStopReason) else bool(answer)


def main() -> None:
    parent, channel = map(int, sys.argv[1:])
    end_with(parent)
    os.set_inheritable(channel, False)
    connection = Connection(channel)
    sending = threading.Lock()

    def send(message: Any) -> None:
        with sending:
            connection.send(message)

    def answer(number: int, method: str, arguments: tuple[Any, ...]) -> None:
        try:
            result = getattr(policy, method)(*arguments)
        except BaseException as error:
            result = _failure(error)
        send((number, result))

    try:
        policy, described = _built(connection.recv())
        send(described)
        next_beat = 0.0
        while True:
            if time.monotonic() >= next_beat:
                next_beat = time.monotonic() + HEARTBEAT_S
                send(None)
            if not connection.poll(HEARTBEAT_S):
                continue
            number, method, arguments, ended_streams = connection.recv()
            for key in ended_streams:
                policy.scanners.pop(key, None)
            threads.submit(answer, number, method, arguments)
    except (EOFError, ConnectionError):
        os._exit(0)  # threads that users' code left running must not keep the process


def _built(recipe: Recipe) -> tuple[_Policy, dict[str, Any]]:
    """The policy's code, and by name or path: a check's traits, None, or what is wrong."""
    # A module edited within a second of its last import would be taken for its cached self.
    sys.dont_write_bytecode = True
    gateway.configure_credentials(recipe.credentials)
    gateway.configure_prices(PriceList(recipe.prices))
    policy = _Policy({}, {}, {})
    described: dict[str, Any] = {}
    for spec in recipe.checks:
        try:
            check = built_in.check_for(spec, _made(spec.type, spec.options, recipe.folder))
        except (Exception, SystemExit) as error:
            described[spec.title] = _worded(spec.type, error)
        else:
            policy.checks[spec.title] = check
            traits = (field.name for field in fields(check) if field.name != "scanner")
            described[spec.title] = {name: getattr(check, name) for name in traits}
    for path in recipe.functions:
        try:
            policy.functions[path] = function = load(path, recipe.folder)
            described[path] = None if callable(function) else f"{path} is not a function."
        except OtelEvalsError as error:
            described[path] = str(error)
    return policy, described


def _made(name: str, options: dict[str, Any], folder: Path) -> Any:
    try:
        target = registry.EvaluatorRegistry.get(name, folder)
    except NotFound as error:
        if close := closest(name, built_in.NAMES):
            raise InvalidInput(f"No check is named {name!r}. Did you mean {close!r}?") from error
        raise
    if inspect.isclass(target):
        if not issubclass(target, Evaluator):
            return construct(name, target, options)
    elif isinstance(target, Incremental) and not options:
        return target
    elif callable(target) and is_scorer(bound := partial(target, **options) if options else target):
        return bound
    return registry.build({"type": name, **options}, folder)


def _worded(name: str, error: BaseException) -> str:
    if isinstance(error, OtelEvalsError):
        return str(error)
    return f"{name} cannot be made: {type(error).__name__}: {error}"


def _failure(error: BaseException) -> Failure:
    if isinstance(error, CheckFailed):
        return Failure(str(error), str(error.__cause__ or ""))
    where = traceback.extract_tb(error.__traceback__)[-1]
    cause = f"{error} ({where.filename}, line {where.lineno})"
    return Failure(f"raised {type(error).__name__}", cause, isinstance(error, TimeoutError))
