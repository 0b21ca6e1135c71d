"""Whether a run may pass: it is whole, its means are in bounds, and it is no regression."""

import re
from collections.abc import Iterator, Mapping
from xml.etree import ElementTree

from pydantic import BaseModel, computed_field

from otel_evals import options
from otel_evals.errors import NotFound
from otel_evals.experiments.display import Displayed, Document, Grid, Heading
from otel_evals.experiments.findings import Comparison, Summary
from otel_evals.experiments.reports import number
from otel_evals.experiments.statistics import same

_NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


class Gate(BaseModel):
    name: str
    passed: bool
    detail: str


class Verdict(Displayed, BaseModel):
    """A run's gates, with what they were judged on. It is true if all passed."""

    gates: list[Gate]
    summary: Summary
    comparison: Comparison | None

    @computed_field  # type: ignore[prop-decorator]
    @property
    def passed(self) -> bool:
        return all(gate.passed for gate in self.gates)

    def __bool__(self) -> bool:
        return self.passed

    @property
    def reason(self) -> str:
        return " ".join(f"{gate.name}: {gate.detail}" for gate in self.gates if not gate.passed)

    def document(self) -> Document:
        rows = [[one.name, "passed" if one.passed else "FAILED", one.detail] for one in self.gates]
        return [
            *self.summary.document(),
            *(self.comparison.document() if self.comparison else ()),
            Grid(["gate", "result", "why"], rows),
            Heading("Passed" if self.passed else "Failed"),
        ]

    def junit(self) -> str:
        """JUnit XML with a test case for each gate."""
        name, failures = self.summary.experiment.name, sum(not one.passed for one in self.gates)
        counts = {"tests": str(len(self.gates)), "failures": str(failures), "errors": "0"}
        root = ElementTree.Element("testsuites", counts)
        suite = ElementTree.SubElement(root, "testsuite", counts, name=name)
        for gate in self.gates:
            case = ElementTree.SubElement(suite, "testcase", classname=name, name=gate.name)
            if not gate.passed:
                ElementTree.SubElement(case, "failure", message=gate.detail).text = gate.detail
        ElementTree.SubElement(suite, "system-out").text = str(self)
        ElementTree.indent(root)
        text = _NOT_XML.sub("\ufffd", ElementTree.tostring(root, "unicode"))
        return f'<?xml version="1.0" encoding="utf-8"?>\n{text}\n'


def judge(
    summary: Summary,
    fail_under: Mapping[str, float],
    fail_over: Mapping[str, float],
    comparison: Comparison | None,
    max_failures: int,
) -> Verdict:
    options.count("max_failures", max_failures, 0)
    gates = [
        _whole(summary, max_failures),
        *(_bound(summary, name, ">=", limit, max_failures) for name, limit in fail_under.items()),
        *(_bound(summary, name, "<=", limit, max_failures) for name, limit in fail_over.items()),
        *(_no_regression(comparison) if comparison else ()),
    ]
    return Verdict(gates=gates, summary=summary, comparison=comparison)


def _whole(summary: Summary, max_failures: int) -> Gate:
    missing = summary.total - summary.experiment.result_count
    detail = f"{summary.total - missing - summary.incomplete} of {summary.total} have no failure"
    detail += f", and {missing} were not run" if missing else ""
    detail += f"; {max_failures} may fail." if max_failures else "."
    passed = summary.total > 0 and not missing and summary.incomplete <= max_failures
    return Gate(name="results", passed=passed, detail=detail)


def _bound(summary: Summary, name: str, side: str, limit: float, max_failures: int) -> Gate:
    limit = options.number(f"The limit of {name}", limit, float("-inf"))
    title = f"{name} {side} {limit:g}"
    try:
        score = summary[name]
    except NotFound as error:
        return Gate(name=title, passed=False, detail=str(error))
    mean, counted = score.mean, f"{score.count} of {score.total}"
    if mean is None:
        return Gate(name=title, passed=False, detail=f"It has no value; {counted} were scored.")
    holds = same(mean, limit) or (mean > limit) == (side == ">=")
    shown = number(mean) if holds or number(mean) != number(limit) else repr(mean)
    failed = f", and {score.failed} failed" if score.failed else ""
    return Gate(
        name=title,
        passed=holds and score.failed <= max_failures,
        detail=f"The mean is {shown} over {counted}{failed}.",
    )


def _no_regression(comparison: Comparison) -> Iterator[Gate]:
    compared = [score for score in comparison.scores if score.count or score.newly_failed]
    if not compared:
        detail = "It has no item with a score in common with this run, so nothing was compared."
        yield Gate(name="baseline", passed=False, detail=detail)
    for score in compared:
        yield Gate(
            name=f"{score.name} no worse than {comparison.a.experiment.name}",
            passed=score.count > 0 and score.verdict != "worse",
            detail=f"{number(score.mean_a)} to {number(score.mean_b)} over {score.count} items: "
            f"{score.verdict}.",
        )
