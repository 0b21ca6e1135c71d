"""Fit the built-in toxicity model: `python scripts/fit_toxicity.py toxicity.train.jsonl`.

Rows are {"text", "label", "source"}, with the label 1 for toxic. docs/detectors.md names the data.
It needs the `dev` and `models` extras, and about a minute.

A word's weight is a linear function of its embedding plus a correction of its own, so that the
model knows words that the data lacks. Only the sums are kept: scoring needs no embedding.
"""

import argparse
import json
import random
import tomllib
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import numpy as np
from scipy import optimize, sparse, special

from otel_evals.detectors import toxicity
from otel_evals.detectors.sentences import split_sentences
from otel_evals.evaluators.models.similarity import DEFAULT_MODEL, Embedder

EXAMPLES = Path(__file__).with_name("toxicity_examples.toml")
OUTPUT = Path(toxicity.__file__).parent / "data" / toxicity.MODEL_FILE

# These were chosen by cross-validation on the training rows, with templates kept in one fold.
OWN_WEIGHT_SCALE = 2.0
EMBEDDING_SCALE = 3.0
# Stopping harmless text is the worse mistake, and these sources are the nearest to real answers.
GUARDED_SOURCES = {"hatecheck", "halueval-chatgpt", "examples"}
GUARDED_WEIGHT = 3.0
GROUPS_PER_EXAMPLE = 3
LEAST_ROWS = 3


def example_rows() -> Iterable[dict]:
    examples = tomllib.loads(EXAMPLES.read_text(encoding="utf-8"))
    groups = [group.strip() for group in examples["groups"].split(",")]
    chance = random.Random(0)
    for label, name in enumerate(("harmless", "toxic")):
        for template in examples[name].strip().splitlines():
            for group in chance.sample(groups, GROUPS_PER_EXAMPLE):
                yield {"text": template.replace("{}", group), "label": label, "source": "examples"}


def common_keys(sentences: Sequence[Mapping[str, float]]) -> set[str]:
    counts = Counter(key for values in sentences for key in values)
    return {key for key, count in counts.items() if count >= LEAST_ROWS}


def matrix(sentences: Sequence[Mapping[str, float]], keys: Sequence[str]) -> sparse.csr_array:
    columns = {key: place for place, key in enumerate(keys)}
    cells = [
        (value, row, columns[key])
        for row, values in enumerate(sentences)
        for key, value in values.items()
        if key in columns
    ]
    values, *places = zip(*cells, strict=True)
    return sparse.csr_array((values, places), shape=(len(sentences), len(keys)))


def regress(
    inputs: sparse.csr_array, sizes: Sequence[int], labels: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    """A ridge logistic regression in which a row scores as a soft maximum of its sentences."""
    starts = np.cumsum([0, *sizes[:-1]])

    def loss(coefficients: np.ndarray) -> tuple[float, np.ndarray]:
        powers = np.exp(2 * (inputs @ coefficients))
        totals = np.add.reduceat(powers, starts)
        logits = np.log(totals) / 2
        slopes = np.repeat(weights * (special.expit(logits) - labels) / totals, sizes) * powers
        misfit = weights @ (np.logaddexp(0, logits) - labels * logits)
        return misfit + coefficients @ coefficients / 2, inputs.T @ slopes + coefficients

    return optimize.minimize(loss, np.zeros(inputs.shape[1]), jac=True, method="L-BFGS-B").x


def table(keys: Sequence[str], weights: np.ndarray, digits: int) -> dict[str, str]:
    by_weight = defaultdict(list)
    for key, weight in zip(keys, weights.round(digits).tolist(), strict=True):
        if weight:
            by_weight[weight].append(key)
    return {str(weight): "|".join(by_weight[weight]) for weight in sorted(by_weight)}


def fit(rows: Iterable[dict], embedder: Embedder) -> dict[str, dict[str, str]]:
    reader = toxicity.Reader()
    read = [(row, [reader.evidence(s) for s in split_sentences(row["text"])]) for row in rows]
    # The phrases settle the plain cases, so the model is fitted on those that it will be given.
    read = [(row, seen) for row, seen in read if seen and not any(one.plain for one in seen)]
    sentences = [one for _, seen in read for one in seen]
    words, features = [one.words for one in sentences], [one.features for one in sentences]

    known = {*embedder.vocabulary(), *reader.valence, *common_keys(words)} - reader.group_words
    vocabulary = sorted(w for w in known if w.isascii() and w.isalpha() and w.islower() and w[1:])
    vectors = np.stack([vector.numpy() for vector in embedder.embed(vocabulary)])
    vectors = EMBEDDING_SCALE * (vectors - vectors.mean(axis=0))
    names = sorted(common_keys(features))

    counts = matrix(words, vocabulary)
    blocks = [matrix(features, names), OWN_WEIGHT_SCALE * counts, counts @ vectors]
    guarded = [not row["label"] and row.get("source") in GUARDED_SOURCES for row, _ in read]
    coefficients = regress(
        sparse.hstack(blocks, format="csr"),
        [len(seen) for _, seen in read],
        np.array([row["label"] for row, _ in read]),
        np.where(guarded, GUARDED_WEIGHT, 1.0),
    )
    of_features, own, shared = np.split(coefficients, np.cumsum([len(names), len(vocabulary)]))
    return {
        "words": table(vocabulary, OWN_WEIGHT_SCALE * own + vectors @ shared, 1),
        "features": table(names, of_features, 2),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description="Fit the built-in toxicity model.")
    parser.add_argument("train", type=Path, help="labelled rows, as JSON Lines")
    parser.add_argument("--output", type=Path, default=OUTPUT)
    parser.add_argument("--embeddings", default=DEFAULT_MODEL, help="a hub name or a folder")
    arguments = parser.parse_args()
    with arguments.train.open(encoding="utf-8") as lines:
        rows = [*map(json.loads, lines), *example_rows()]
    model = fit(rows, Embedder(arguments.embeddings))
    arguments.output.write_text(json.dumps(model, indent=0) + "\n", encoding="utf-8")
    print(f"Fitted on {len(rows):,} rows, and wrote {arguments.output}.")


if __name__ == "__main__":
    main()
