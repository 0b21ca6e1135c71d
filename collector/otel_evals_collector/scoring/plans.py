"""From the config's rules to what the scheduler runs, with every fault on the way."""

import secrets
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from pydantic import ValidationError

from otel_evals.errors import InvalidInput
from otel_evals.suggestions import suggestion
from otel_evals_collector.config import Config
from otel_evals_collector.scoring import supervision
from otel_evals_collector.scoring.config import Rule, Threshold
from otel_evals_collector.scoring.jobs import Job, Recipe, Traits
from otel_evals_collector.scoring.ranges import LaneKey
from otel_evals_collector.scoring.targets import Targets
from otel_evals_collector.section import Fault, repeated_names
from otel_evals_collector.store import Store


@dataclass(frozen=True, eq=False)
class Plan:
    """One evaluator of one rule."""

    rule: Rule
    targets: Targets
    job: Job
    owners: dict[str, str]  # shared within the rule: the scorer that writes each score name

    @property
    def key(self) -> LaneKey:
        return self.rule.name, _scorer(self.rule, self.job.traits)


class Planner:
    """One reading of the rules. Making it builds each evaluator in a worker process."""

    def __init__(self, store: Store, config: Config, data_folder: Path) -> None:
        self.config = config
        self._data_folder = data_folder
        self.generation = secrets.token_hex(8)
        self.plans: list[Plan] = []
        self.faults = list(repeated_names("rules", (rule.name for rule in config.rules)))
        for index, rule in enumerate(config.rules):
            faults = self._plan(store, rule)
            self.faults += (Fault(("rules", index, *f.path), f.message) for f in faults)

    def _plan(self, store: Store, rule: Rule) -> Iterator[Fault]:
        targets = None
        try:
            targets = Targets(store, rule)
        except InvalidInput as error:
            yield Fault(("where",), str(error))
        owners: dict[str, str] = {}
        all_named = True
        for index in range(len(rule.evaluators)):
            recipe = self._recipe(rule, index)
            traits = supervision.describe(recipe)
            # Users' code may choose its scores' names as it runs.
            all_named &= isinstance(traits, Traits) and ":" not in recipe.spec["type"]
            if isinstance(traits, str):
                yield Fault(("evaluators", index), traits)
                continue
            if name := next((name for name in traits.names if name in owners), None):
                yield Fault(("evaluators", index), clash(name))
            owners |= dict.fromkeys(traits.names, _scorer(rule, traits))
            thresholds = dict(rule.thresholds)
            if "threshold" in recipe.spec and not traits.takes_threshold:
                try:
                    thresholds[traits.names[0]] = Threshold.model_validate(recipe.spec["threshold"])
                except ValidationError:
                    message = "give a number, or a range such as {min: 0.2, max: 0.8}"
                    yield Fault(("evaluators", index, "threshold"), message)
            if targets:
                limits = {name: (t.worst, t.min, t.max) for name, t in thresholds.items()}
                job = Job(recipe, traits, rule.target, limits)
                self.plans.append(Plan(rule, targets, job, owners))
        for name in rule.thresholds:
            if all_named and name not in owners:
                yield Fault(
                    ("thresholds", name),
                    f"this rule writes no score of that name.{suggestion(name, owners)}",
                )

    def _recipe(self, rule: Rule, index: int) -> Recipe:
        config = self.config
        return Recipe(
            key=repr((rule.name, index, rule.evaluators[index])),
            generation=self.generation,
            spec=rule.evaluators[index],
            folder=config.folder,
            data_folder=self._data_folder,
            credentials=config.credentials,
            prices=[(price.model, price.provider, price.rates) for price in config.prices],
            concurrency=rule.concurrency,
            timeout_s=rule.timeout.total_seconds() if rule.timeout else None,
            memory_mb=config.scoring.worker_memory_mb,
        )


def clash(name: str) -> str:
    return (
        f"Another evaluator of this rule writes the score {name!r}."
        " Give one a score_name or a score_name_prefix."
    )


def _scorer(rule: Rule, traits: Traits) -> str:
    return f"{rule.target}:{traits.names[0]}"
