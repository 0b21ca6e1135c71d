"""Checks, conditions and limits, fixed for as long as a stream lasts."""

from collections.abc import Iterable
from dataclasses import replace

from otel_evals.errors import InvalidInput
from otel_evals.streaming.checks import Check
from otel_evals.streaming.config import StreamingConfig
from otel_evals.streaming.policy import EarlyStopCondition, EarlyStopPolicy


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
