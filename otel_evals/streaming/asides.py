"""Checking what a model writes beside its answer, each aside as a small stream of its own."""

from otel_evals.streaming.engine import Engine


class Asides:
    """What they come to counts for the answer's stream: a stop there, and the checks' scores.

    `length` and `released` count the characters of all asides so far.
    """

    def __init__(self, answer: Engine) -> None:
        self.length = 0
        self.released = 0
        self._answer = answer
        self._current: Engine | None = None

    def read(self, text: str, ends: bool) -> None:
        if aside := self._due(text, ends):
            aside.check(final=ends)
        self._settle()

    async def aread(self, text: str, ends: bool) -> None:
        if aside := self._due(text, ends):
            await aside.acheck(final=ends)
        self._settle()

    def _due(self, text: str, ends: bool) -> Engine | None:
        if not self._current:
            if not text:
                return None
            answer = self._answer
            self._current = Engine(answer.plan.for_asides, answer.guarded, answer.prompt)
        self.length += len(text)
        return self._current if self._current.add(text) or ends else None

    def _settle(self) -> None:
        if not (aside := self._current):
            return
        if not aside.stopped:
            self.released = self.length - aside.length + aside.released
        if aside.ended:
            self._answer.adopt(aside)
            self._current = None
