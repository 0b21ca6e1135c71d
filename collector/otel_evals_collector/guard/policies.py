"""From the config's policies to plans for the engine."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

from otel_evals.errors import InvalidInput
from otel_evals.streaming.checks import Check
from otel_evals.streaming.config import StreamingConfig
from otel_evals.streaming.plan import Plan
from otel_evals.streaming.policy import EarlyStopPolicy
from otel_evals.suggestions import suggestion
from otel_evals_collector.config import Config
from otel_evals_collector.guard import built_in
from otel_evals_collector.guard.config import Policy
from otel_evals_collector.guard.host import Host, HostedScanner, Lost, Recipe
from otel_evals_collector.section import Fault, repeated_names

_AS_IN_PYTHON = {
    *("min_chunk_size", "max_chunk_size", "eval_interval_ms", "eval_on_sentence_end"),
    *("eval_every_n_chunks", "max_tokens", "max_chars", "chunk_timeout_ms", "total_timeout_ms"),
    *("stop_on_first_failure", "fail_open"),
}


@dataclass(frozen=True)
class BuiltPolicy:
    name: str
    plan: Plan
    host: Host | None
    quick: bool  # whether its time is bounded by the text's length, whatever the text
    watches_unguarded: bool


def build_all(config: Config) -> tuple[dict[str, BuiltPolicy], list[Fault]]:
    """The sound policies by name, and the faults of the others."""
    faults = list(repeated_names("policies", (policy.name for policy in config.policies)))
    built = {}
    hosts = [_host(policy, config) for policy in config.policies]  # they load together
    for place, (policy, host) in enumerate(zip(config.policies, hosts, strict=True)):
        checks: list[Check] = []
        if found := [*_built_checks(policy, host, checks), *_unknown_names(policy)]:
            faults += (Fault(("policies", place, *each.path), each.message) for each in found)
        else:
            built[policy.name] = _assembled(policy, checks, host)
    return built, faults


def _functions(policy: Policy) -> dict[tuple[str | int, ...], str]:
    """The import path at each place in the policy that has one."""
    paths: dict[tuple[str | int, ...], str | None] = {
        ("on_chunk_callback",): policy.on_chunk_callback,
        ("on_stop_callback",): policy.on_stop_callback,
    }
    paths |= {("custom_checks", n): path for n, path in enumerate(policy.custom_checks)}
    return {place: path for place, path in paths.items() if path is not None}


def _host(policy: Policy, config: Config) -> Host | None:
    checks = [spec for spec in policy.checks if not built_in.is_built_in(spec)]
    functions = list(_functions(policy).values())
    if not (checks or functions):
        return None
    return Host(
        Recipe(
            checks,
            functions,
            config.folder,
            config.credentials,
            [(price.model, price.provider, price.rates) for price in config.prices],
            policy.chunk_timeout_ms / 1000,
            config.scoring.worker_memory_mb,
        )
    )


def _built_checks(policy: Policy, host: Host | None, checks: list[Check]) -> Iterator[Fault]:
    """Fill `checks`, and yield what is wrong."""
    try:
        described = host.process().described.result() if host else {}
    except Lost as lost:
        yield Fault((), f"loading this policy's code {lost}")
        return
    for place, spec in enumerate(policy.checks):
        if built_in.is_built_in(spec):
            try:
                checks.append(built_in.build(spec))
            except (InvalidInput, TypeError) as error:
                yield Fault(("checks", place), str(error))
        elif isinstance(traits := described[spec.title], str):
            yield Fault(("checks", place), traits)
        else:
            assert host
            scanner = partial(HostedScanner, host, spec.title)
            checks.append(Check(**traits | {"scanner": scanner, "inline": False, "peeks": False}))
    for where, path in _functions(policy).items():
        if described[path]:
            yield Fault(where, described[path])


def _unknown_names(policy: Policy) -> Iterator[Fault]:
    titles = [spec.title for spec in policy.checks]
    yield from repeated_names("checks", titles)
    for place, condition in enumerate(policy.conditions):
        if (name := condition.eval_name) not in titles:
            message = f"this policy has no check named {name!r}.{suggestion(name, titles)}"
            yield Fault(("conditions", place, "eval_name"), message)
    limits = (policy.max_tokens, policy.max_chars, policy.total_timeout_ms)
    if not (titles or policy.custom_checks or any(limits)):
        yield Fault(("checks",), "a policy needs a check or a limit, or it would pass everything")


def _assembled(policy: Policy, checks: list[Check], host: Host | None) -> BuiltPolicy:
    stops = getattr(EarlyStopPolicy, policy.preset)() if policy.preset else EarlyStopPolicy()
    for each in policy.conditions:
        name = each.name or f"{each.eval_name} {each.comparison} {each.threshold:g}"
        stops.add_condition(name, **each.model_dump(exclude={"name"}))
    settings: dict[str, Any] = policy.model_dump(include=_AS_IN_PYTHON)
    if host:
        for path in policy.custom_checks:
            stops.add_custom_check(partial(host.call, path))
        for key in ("on_chunk_callback", "on_stop_callback"):
            if path := getattr(policy, key):
                settings[key] = partial(host.notify, path)
    config = StreamingConfig(enable_early_stop=not policy.observe_only, **settings)
    watches = policy.watch_unguarded
    return BuiltPolicy(
        policy.name,
        Plan(checks, stops, config),
        host,
        quick=not host and all(spec.type != "pattern" for spec in policy.checks),
        watches_unguarded=host is None if watches is None else watches,
    )
