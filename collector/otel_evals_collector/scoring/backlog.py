"""How much each rule has still to score, and why it waits."""

from collections.abc import Iterator
from typing import Any

from prometheus_client.core import GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from otel_evals.errors import Unavailable
from otel_evals_collector.scoring import backfills
from otel_evals_collector.scoring.lanes import Lane
from otel_evals_collector.scoring.ranges import Range
from otel_evals_collector.scoring.scheduler import Scheduler
from otel_evals_collector.store import Store


class Backlog(Collector):
    """Counted from the database when asked. Its methods block, and any thread may call them."""

    def __init__(self, store: Store, scheduler: Scheduler) -> None:
        self._store = store
        self._scheduler = scheduler

    def rules(self) -> list[dict[str, Any]]:
        scheduler = self._scheduler
        lanes, pending, newest = (
            scheduler.lanes,
            scheduler.ledger.ranges,
            self._store.newest("spans"),
        )
        if any(lane.plan.rule.target != "span" for lane in lanes.values()):
            self._store.settle()
        counts: dict[object, int] = {}

        def count(lane: Lane, each: Range) -> int:
            last, key = each.last or newest, (lane.plan.targets, each.position)
            if key not in counts and each.done < last:
                period = backfills.scope_of(self._store, each.backfill_id).period
                counts[key] = lane.plan.targets.count(each, last, period)[0]
            return counts.get(key, 0)

        rules: dict[str, dict[str, Any]] = {}
        for key, lane in lanes.items():
            rule, backlog = lane.plan.rule, sum(count(lane, each) for each in pending.get(key, ()))
            entry = rules.setdefault(
                rule.name,
                {
                    **rule.model_dump(include={"name", "target", "where", "sample"}),
                    "backlog": 0,
                    "spent_today_usd": scheduler.budget.spent_today(rule.name),
                    "daily_budget_usd": rule.daily_budget_usd,
                    "evaluators": [],
                },
            )
            entry["backlog"] += backlog
            entry["evaluators"].append(
                {
                    "name": lane.plan.job.traits.names[0],
                    "type": lane.plan.job.recipe.spec["type"],
                    "backlog": backlog,
                    "waiting_for": self.hindrance(lane) if backlog else scheduler.write_fault,
                }
            )
        return list(rules.values())

    def hindrance(self, lane: Lane) -> str | None:
        """Why an evaluator's work waits, in a sentence. It does not block."""
        scheduler = self._scheduler
        return scheduler.write_fault or scheduler.budget.refusal(lane.plan) or lane.problem

    def describe(self) -> list[Metric]:
        return []

    def collect(self) -> Iterator[Metric]:
        backlog, spent = (
            GaugeMetricFamily(f"otel_evals_{name}", meaning, labels=["rule"])
            for name, meaning in (
                ("scoring_backlog", "Evaluations still to be done"),
                ("judge_spend_today_usd", "What judges have spent since midnight UTC"),
            )
        )
        try:
            rules = self.rules()
        except Unavailable:  # the other metrics matter most just then
            return
        for rule in rules:
            backlog.add_metric([rule["name"]], rule["backlog"])
            spent.add_metric([rule["name"]], rule["spent_today_usd"])
        yield from (backlog, spent)
