"""Putting the findings of several searches in order, in a whole text and in a stream."""

from collections.abc import Iterable

from otel_evals.detectors.base import Finding, Reading


def disjoint(findings: Iterable[Finding], covered: int = 0) -> list[Finding]:
    """Sort findings, and cut from each what an earlier one covers."""
    result = []
    for finding in sorted(findings, key=lambda found: (found.start, -found.end, found.kind)):
        if finding.end > covered:
            result.append(Finding(finding.kind, max(finding.start, covered), finding.end))
            covered = finding.end
    return result


class Reporter:
    """Reports each of a stream's findings once, when the place where it starts is decided."""

    def __init__(self) -> None:
        self.waiting: list[Finding] = []
        self._covered = 0

    def __copy__(self) -> "Reporter":
        twin = Reporter()
        twin.waiting, twin._covered = list(self.waiting), self._covered
        return twin

    def reading(self, decided: int) -> Reading:
        due = disjoint((found for found in self.waiting if found.start < decided), self._covered)
        self.waiting = [found for found in self.waiting if found.start >= decided]
        if not due:
            return Reading(0.0, decided)
        self._covered = due[-1].end
        return Reading(1.0, decided, due[0].start, tuple(due))
