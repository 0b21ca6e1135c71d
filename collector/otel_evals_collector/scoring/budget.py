"""The daily caps on what judges spend."""

import math
import time
from collections import defaultdict
from datetime import UTC, date, datetime

import pyarrow as pa
from prometheus_client import Counter

from otel_evals_collector.scoring import compute as pc
from otel_evals_collector.scoring.plans import Plan
from otel_evals_collector.scoring.ranges import LaneKey
from otel_evals_collector.store import Store

SPENT = Counter("otel_evals_judge_spend_usd", "What the rules' judges have spent", ["rule"])


class Budget:
    """A call's cost is known only afterwards, so batches shrink to one call as a cap comes near."""

    def __init__(self, store: Store) -> None:
        self._overall_usd: float | None = None
        self._day = _today()
        with store.cursor() as con:
            rows = con.execute(f"SELECT rule, cost_usd FROM judge_spend WHERE day = '{self._day}'")
            self._spent: dict[str, float] = defaultdict(float, rows.fetchall())
        self._sample_usd: dict[LaneKey, float] = {}  # the dearest of the latest batch; NaN unpriced
        self._reserved: dict[LaneKey, float] = {}

    def configure(self, overall_usd: float | None) -> None:
        self._overall_usd = overall_usd
        self._sample_usd.clear()

    def spent_today(self, rule: str) -> float:
        return self._spent.get(rule, 0.0) if self._day == _today() else 0.0

    def refusal(self, plan: Plan) -> str | None:
        """Why this evaluator may make no more calls for now."""
        for cap, rule in self._caps(plan):
            if math.isnan(self._sample_usd.get(plan.key, 0)):
                return (
                    "Its model has no known price, so daily_budget_usd cannot be kept."
                    " Add the model under `prices`."
                )
            if self._used(rule) >= cap:
                whose = "The rule's" if rule else "The rules'"
                return f"{whose} daily budget of ${cap:g} is spent, until midnight UTC."
        return None

    def reserve(self, plan: Plan, wanted: int) -> int:
        """How many samples it may score now, which is none while other calls may use up the cap."""
        sample_usd = self._sample_usd.get(plan.key)
        allowed, held = wanted, 0.0
        for cap, rule in self._caps(plan):
            taken = sum(usd for key, usd in self._reserved.items() if rule in (None, key[0]))
            left = cap - self._used(rule) - taken
            if left <= 0:
                return 0
            if sample_usd is None:
                allowed = 1
            elif sample_usd:
                allowed = min(allowed, max(int(left / sample_usd / 2), 1))
                held = allowed * sample_usd
        self._reserved[plan.key] = held
        return allowed

    def release(self, plan: Plan) -> None:
        self._reserved.pop(plan.key, None)

    def record(self, plan: Plan, scores: pa.Table) -> tuple[date, float] | None:
        """Count what these scores cost. Returns the day and the amount, if there is one."""
        if scores["cost_usd"].null_count == scores["input_tokens"].null_count == scores.num_rows:
            return None
        priced = pc.and_(pc.is_finite(scores["cost_usd"]), pc.greater_equal(scores["cost_usd"], 0))
        costs = scores["cost_usd"].filter(priced)
        if pc.any(
            pc.and_(scores["cost_usd"].is_null(), pc.greater(scores["input_tokens"], 0))
        ).as_py():
            self._sample_usd[plan.key] = math.nan
        elif pc.sum(costs).as_py() or pc.sum(scores["input_tokens"]).as_py():  # not from the cache
            self._sample_usd[plan.key] = pc.max(costs).as_py() or 0.0
        if not (total := pc.sum(costs).as_py()):
            return None
        if self._day != (today := _today()):
            self._day, self._spent = today, defaultdict(float)
        self._spent[plan.rule.name] += total
        SPENT.labels(plan.rule.name).inc(total)
        return today, total

    def _caps(self, plan: Plan) -> list[tuple[float, str | None]]:
        """Each cap that holds for it, and the rule whose cap that is (None for all rules)."""
        if not (plan.job.traits.is_judge or plan.key in self._sample_usd):
            return []
        caps = [(plan.rule.daily_budget_usd, plan.rule.name), (self._overall_usd, None)]
        return [(cap, rule) for cap, rule in caps if cap is not None]

    def _used(self, rule: str | None) -> float:
        return sum(self.spent_today(name) for name in list(self._spent) if rule in (None, name))


def _today() -> date:
    return datetime.fromtimestamp(time.time(), UTC).date()
