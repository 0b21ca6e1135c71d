"""Running one evaluator on one sample, as an experiment or a rule does."""

from otel_evals.evaluators import Runner, Sample


def item(output="an answer", expected=None, inputs=None, **known):
    if expected is not None:
        known["expected_outputs"] = expected if isinstance(expected, dict) else {"answer": expected}
    return Sample.of_item(inputs or {"question": "a question"}, output, **known)


def span(**columns):
    empty = dict.fromkeys(["input", "output", "documents", "tool_calls", "messages", "cost_usd"])
    return Sample.of_row({"kind": "llm", **empty, **columns})


def scores(evaluator, sample=None, mapping=None, **options):
    return Runner([evaluator], mapping, **options).run([item() if sample is None else sample])[0]


def score(evaluator, sample=None, mapping=None, **options):
    [only] = scores(evaluator, sample, mapping, **options)
    return only


def has_failed(score, saying=""):
    return (
        score.status == "failed"
        and (score.value, score.label, score.passed) == (None, None, None)
        and saying in score.error
    )
