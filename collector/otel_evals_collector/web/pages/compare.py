"""Two experiments side by side."""

from collections import Counter, defaultdict
from typing import NamedTuple

from starlette.responses import Response

from otel_evals.errors import InvalidInput
from otel_evals.experiments.statistics import same
from otel_evals_collector.experiments.comparisons import Compared
from otel_evals_collector.experiments.part import Experiments
from otel_evals_collector.web import diff, display
from otel_evals_collector.web.pages import experiments
from otel_evals_collector.web.visit import Row, Visit

ITEMS_A_PAGE = 25
CHANGES = ("worse", "better", "changed", "same")
_FAILURE = 3  # outweighs any move, which is at most 2


class _Rank(NamedTuple):
    """Sorts the worst item first. `change` is a place in CHANGES."""

    change: int
    minus_size: float
    place: int


def compare(visit: Visit) -> Response:
    if not (visit.get("a") and visit.get("b")):
        raise InvalidInput("Name two experiments, as in /compare?a=BASELINE&b=CHANGED.")
    compared = visit.collector.part(Experiments).compare_items(visit.get("a"), visit.get("b"))
    ranks = sorted(_ranks(compared, visit.get("score")))
    counts = Counter(CHANGES[rank.change] for rank in ranks)
    wanted = [rank for rank in ranks if visit.get("show") in ("", CHANGES[rank.change])]
    skip = visit.integer("skip")
    comparison = compared.comparison
    return visit.page(
        "compare.html",
        comparison=comparison,
        items=_side_by_side(visit, compared, wanted[skip : skip + ITEMS_A_PAGE + 1]),
        tabs={
            change: f"{change.capitalize()} {counts[change]:,}"
            for change in CHANGES
            if counts[change] or change != "changed"
        },
        others=experiments.others(visit, comparison.a.experiment, comparison.b.experiment),
        page_size=ITEMS_A_PAGE,
    )


def _ranks(compared: Compared, only: str) -> list[_Rank]:
    """An item that got worse on any score is a regression, whatever else got better.

    A move counts as a share of the larger value, so that a score on a large scale does not drown
    the others. A score with no good direction can only have changed.
    """
    count = compared.pairs.num_rows
    worse, better, changed = moves = [[0.0] * count for _ in range(3)]
    for score in compared.comparison.scores:
        for place, a, b in compared.means[score.name] if only in ("", score.name) else ():
            if b is None:
                worse[place] += _FAILURE
            elif not same(a, b):
                kind = better if (b > a) == score.higher_is_better else worse
                kind = changed if score.higher_is_better is None else kind
                kind[place] += abs(b - a) / max(abs(a), abs(b))
    return [
        next(
            (
                _Rank(change, -sizes[place], place)
                for change, sizes in enumerate(moves)
                if sizes[place]
            ),
            _Rank(len(moves), 0, place),
        )
        for place in range(count)
    ]


def _side_by_side(visit: Visit, compared: Compared, ranks: list[_Rank]) -> list[Row]:
    runs = compared.comparison.a.experiment.id, compared.comparison.b.experiment.id
    pairs = [compared.pairs.slice(rank.place, 1).to_pylist()[0] for rank in ranks]
    ids = [(pair["item_a"], pair["item_id"]) for pair in pairs]
    found = defaultdict(list)
    for result in experiments.results(visit, runs, "item_id", [one for two in ids for one in two]):
        found[result["experiment_id"], result["item_id"]].append(result)
    items = []
    for rank, two in zip(ranks, ids, strict=True):
        both = [found[key] for key in zip(runs, two, strict=True)]
        if not all(both):  # a run is being retried, or has just been deleted
            continue
        texts = [display.gist(results[0]["output"]) for results in both]
        sides = [
            {"results": results, "pieces": pieces, "is_cut": len(text) > diff.MAX_CHARS}
            for results, pieces, text in zip(both, diff.side_by_side(*texts), texts, strict=True)
        ]
        items.append({"change": CHANGES[rank.change], "sides": sides, "is_diffed": all(texts)})
    return items
