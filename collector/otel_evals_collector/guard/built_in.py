"""The checks that run in the collector's own process: the detectors that need no model."""

from typing import Any

from otel_evals import detectors
from otel_evals.errors import InvalidInput
from otel_evals.registry import construct
from otel_evals.streaming import scorers
from otel_evals.streaming.checks import Check, check_of
from otel_evals_collector.guard.config import CheckSpec

_DETECTORS: dict[str, Any] = {kind: cls for cls, kind in scorers.KINDS.items()}
_COMPOSITES = {
    scorer.name: scorer
    for scorer in (
        scorers.safety_scorer,
        scorers.safety_composite_scorer,
        scorers.quality_composite_scorer,
    )
}
NAMES = (*_DETECTORS, *_COMPOSITES)

# Reading this loads the tables and libraries that would otherwise delay a first verdict.
_WARM_UP = "Call +44 20 7946 0958, or pay 4111 1111 1111 1111 to GB82 WEST 1234 5698 7654 32."


def is_built_in(spec: CheckSpec) -> bool:
    """With a `model`, these names stand for a hub model or a judge."""
    return spec.type in NAMES and "model" not in spec.options


def build(spec: CheckSpec) -> Check:
    options = dict(spec.options)
    options.pop("score_name", None)
    if spec.type in _COMPOSITES:
        if options:
            raise InvalidInput(f"{spec.type} takes no {', '.join(options)}.")
        return _warmed(check_for(spec, _COMPOSITES[spec.type]))
    if _DETECTORS[spec.type] is detectors.PatternDetector:
        if "pattern" in options:  # as `masking` and `regex_search` spell it
            options["patterns"] = options.pop("pattern")
        return check_for(spec, construct(spec.type, detectors.PatternDetector, options))
    return _warmed(check_for(spec, construct(spec.type, _DETECTORS[spec.type], options)))


def check_for(spec: CheckSpec, thing: Any) -> Check:
    return check_of(
        spec.title, thing, spec.threshold, spec.weight, spec.pass_above, spec.every, spec.hold_back
    )


def _warmed(check: Check) -> Check:
    scanner = check.scanner(None)
    scanner.feed(_WARM_UP)
    scanner.feed("", final=True)
    return check
