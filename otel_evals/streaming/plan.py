"""Checks, conditions and limits, fixed for as long as a stream lasts."""

import copy
from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import cached_property

from otel_evals.errors import InvalidInput
from otel_evals.streaming.checks import Check
from otel_evals.streaming.config import StreamingConfig
from otel_evals.streaming.policy import EarlyStopCondition, EarlyStopPolicy
from otel_evals.streaming.results import RISKS
from otel_evals.suggestions import suggestion


class Plan:
    """Later changes to its parts do not reach it, so any number of streams may share one."""

    def __init__(
        self, checks: Iterable[Check], policy: EarlyStopPolicy, config: StreamingConfig
    ) -> None:
        self.checks = tuple(checks)
        self.config = replace(config)
        self.stops_on_failure = config.stop_on_first_failure or policy.stop_on_any_failure
        self.custom_checks = tuple(policy.custom_checks)
        # Whether a round of checks has nothing to wait for.
        self.inline = not self.custom_checks and all(check.inline for check in self.checks)
        self.conditions: dict[str, list[EarlyStopCondition]] = {c.name: [] for c in self.checks}
        for condition in policy.conditions.values():
            if not condition.enabled:
                continue
            if condition.reason is None and condition.eval_name not in self.conditions:
                raise InvalidInput(
                    f"The condition '{condition.name}' names the check '{condition.eval_name}', "
                    f"but the checks are: {', '.join(self.conditions) or 'none'}."
                )
            for check in self.checks:
                by_kind = condition.reason and condition.eval_name in (
                    check.reason,
                    check.evaluator,
                )
                if by_kind or condition.eval_name == check.name:
                    self.conditions[check.name].append(condition)

    @cached_property
    def for_asides(self) -> "Plan":
        """The checks for bad text alone: quality, relevance and limits are about the answer."""
        plan = copy.copy(self)
        plan.checks = tuple(check for check in self.checks if check.finds or check.reason in RISKS)
        plan.custom_checks = ()
        plan.inline = all(check.inline for check in plan.checks)
        unlimited = replace(self.config, max_tokens=None, max_chars=None, total_timeout_ms=None)
        plan.config = replace(unlimited, on_chunk_callback=None, on_stop_callback=None)
        return plan

    def on_trial(self, thresholds: Mapping[str, float]) -> "Plan":
        """This plan, enforced and without callbacks. A threshold goes for conditions too."""
        trial = copy.copy(self)
        trial.config = replace(
            self.config, enable_early_stop=True, on_chunk_callback=None, on_stop_callback=None
        )
        trial.conditions = dict(self.conditions)
        for name, value in thresholds.items():
            if name not in self.conditions:
                raise InvalidInput(
                    f"No check is named {name!r}.{suggestion(name, self.conditions)}"
                )
            trial.conditions[name] = [replace(c, threshold=value) for c in self.conditions[name]]
        trial.checks = tuple(
            replace(check, threshold=thresholds[check.name], own_verdict=False)
            if check.name in thresholds
            else check
            for check in self.checks
        )
        return trial
