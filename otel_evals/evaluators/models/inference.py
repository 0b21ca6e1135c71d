"""What a natural language inference (NLI) model can tell: faithfulness and topics."""

import math
from collections.abc import Iterable, Sequence
from statistics import fmean
from typing import Any, Unpack

from otel_evals.detectors.sentences import split_sentences
from otel_evals.errors import InvalidInput
from otel_evals.evaluators.base import CommonOptions, Evaluator, joinable
from otel_evals.evaluators.models.evidence import evidence_for
from otel_evals.evaluators.models.hub import ModelName, load, regroup
from otel_evals.evaluators.score import Score
from otel_evals.evaluators.text import document_texts
from otel_evals.options import number

DEFAULT_MODEL = "cross-encoder/nli-deberta-v3-xsmall"
_LEAST_CLAIM_CHARS = 20


class _Inference:
    def __init__(self, model: ModelName) -> None:
        self._model = load(model, "text classifier")
        labels = self._model.labels
        entailed = [i for i, label in enumerate(labels) if label.lower().startswith("entail")]
        if not entailed:
            raise InvalidInput(
                f"{self._model.name} is no NLI model: it has no label 'entailment',"
                f" only {', '.join(labels)}. Try {DEFAULT_MODEL}."
            )
        self._entailed = entailed[0]

    def fitting(self, hypothesis: str) -> list[str]:
        """`hypothesis`, in pieces that leave half of the model's room for a premise."""
        return [piece for _, piece in self._model.windows(hypothesis, self._model.room // 2)]

    def entailment(self, cases: Sequence[tuple[str, Sequence[str]]]) -> list[list[list[float]]]:
        """For each case, each of its hypotheses and each window of its premise, a probability."""
        groups = []
        for premise, hypotheses in cases:
            room = self._model.room - max(map(self._model.length, hypotheses), default=0)
            windows = self._model.windows(premise, room)
            groups += [[(window, claim) for _, window in windows] for claim in hypotheses]
        values = self._model.run([pair for group in groups for pair in group], self._read)
        return regroup(regroup(values, groups), [hypotheses for _, hypotheses in cases])

    def _read(self, inputs: Any, outputs: Any) -> Any:
        return outputs.logits.float().softmax(-1)[:, self._entailed].tolist()


class NLIFaithfulness(Evaluator):
    """The probability that the context supports the response's least supported sentence.

    Each sentence is set against those of the context that hold its words, wherever they stand.
    Failing that, it is set against every window of the context, and the best one counts.
    """

    def __init__(
        self,
        model: ModelName = DEFAULT_MODEL,
        threshold: float = 0.5,
        **common: Unpack[CommonOptions],
    ) -> None:
        super().__init__(**common)
        self.threshold = number("threshold", threshold, 0, 1)
        self._inference = _Inference(model)

    def score(self, response: str, context: str | Sequence[str]) -> Score:
        return self.score_batch([response], [context])[0]

    def score_batch(self, response: list[str], context: list[Any]) -> list[Score]:
        premises = ["\n\n".join(document_texts(documents)) for documents in context]
        claims = [
            [piece for claim in _claims(text) for piece in self._inference.fitting(claim)]
            for text in response
        ]
        groups = [
            [(evidence, [claim]) for claim, evidence in evidence_for(its, premise)]
            for premise, its in zip(premises, claims, strict=True)
        ]
        supports = self._inference.entailment([case for group in groups for case in group])
        best = regroup([max(windows) for [windows] in supports], groups)
        return [self._result(*case) for case in zip(claims, best, strict=True)]

    def _result(self, claims: list[str], best: list[float]) -> Score:
        if not claims:
            value, reasoning = 1.0, "The response is empty, so it claims nothing."
        elif not best:
            value, reasoning = 0.0, "The context is empty, so it supports nothing."
        else:
            value = min(best)
            reasoning = f"Least supported: {claims[best.index(value)]}"
        passed = value >= self.threshold
        label = "faithful" if passed else "unfaithful"
        return self.result(value, label=label, passed=passed, reasoning=reasoning)


class ResponseFaithfulness(NLIFaithfulness):
    """`NLIFaithfulness`, with its score named `faithful_prob`."""

    score_name = "faithful_prob"


def _claims(response: str) -> list[str]:
    """The sentences. One too short to judge alone, such as "Yes." or "1.", joins a neighbour."""
    claims, pending = [], ""
    for sentence in split_sentences(response):
        pending += sentence
        if len(pending.strip()) >= _LEAST_CLAIM_CHARS:
            claims.append(pending)
            pending = ""
    if pending:
        claims.append(claims.pop() + pending if claims else pending)
    return [claim.strip() for claim in claims]


class TopicClassification(Evaluator):
    """Chooses the likeliest of `topics`, giving the scores `top_topic` and `top_topic_prob`.

    The probabilities of the topics add up to 1; a single topic's is that it applies at all.
    """

    higher_is_better = None

    def __init__(
        self,
        topics: Iterable[str],
        model: ModelName = DEFAULT_MODEL,
        template: str = "This text is about {}.",
        **common: Unpack[CommonOptions],
    ) -> None:
        super().__init__(**common)
        self.topics = [topics] if isinstance(topics, str) else list(dict.fromkeys(topics))
        if not self.topics or not all(isinstance(t, str) and t.strip() for t in self.topics):
            raise InvalidInput(f"`topics` must be a list of words or phrases, not {topics!r}.")
        if "{}" not in template:
            raise InvalidInput("The template needs {} where the topic goes.")
        self._hypotheses = [template.replace("{}", topic) for topic in self.topics]
        self._inference = _Inference(model)
        if any(len(self._inference.fitting(text)) > 1 for text in self._hypotheses):
            raise InvalidInput("A topic is too long for this model. Name it in a few words.")

    def score_names(self) -> tuple[str, ...]:
        name = joinable(self.score_name_prefix) + (self.score_name or "top_topic")
        return name, f"{name}_prob"

    def score(self, text: str) -> list[Score]:
        return self.score_batch([text])[0]

    def score_batch(self, text: list[str]) -> list[list[Score]]:
        cases = [(premise, self._hypotheses if premise.strip() else []) for premise in text]
        return [self._scores(topics) for topics in self._inference.entailment(cases)]

    def _scores(self, topics: list[list[float]]) -> list[Score]:
        label_name, value_name = self.score_names()
        if not topics:
            return [self.skipped("The text is empty.", name) for name in self.score_names()]
        shares = [fmean(windows) for windows in topics]
        if len(shares) > 1:
            total = math.fsum(shares)
            shares = [share / total for share in shares]
        by_topic = dict(zip(self.topics, shares, strict=True))
        top = max(by_topic, key=by_topic.__getitem__)
        return [
            self.result(name=label_name, label=top, metadata={"probabilities": by_topic}),
            self.result(by_topic[top], name=value_name),
        ]
