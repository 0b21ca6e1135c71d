"""A transformer from a hub or a folder: loaded once, run in batches, never given too much text."""

import importlib.util
import os
import threading
from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Any, Literal, TypeVar

from otel_evals.errors import InvalidInput
from otel_evals.evaluators.text import storable

T = TypeVar("T")
ModelName = str | os.PathLike[str]
Head = Literal["text classifier", "token classifier", "text encoder"]

# Attention's cost is quadratic, so a model that could read more is given windows of this size too.
MOST_TOKENS = 512
BATCH_TOKENS = 2048

_CLASSES = {
    "text classifier": "AutoModelForSequenceClassification",
    "token classifier": "AutoModelForTokenClassification",
    "text encoder": "AutoModel",
}
_loaded: dict[tuple[str, Head], "HubModel"] = {}
_loading = threading.Lock()


def load(model: ModelName, head: Head) -> "HubModel":
    """The process's one copy of a model. Raises InvalidInput if it cannot serve as `head`."""
    if not isinstance(model, str | os.PathLike) or not model:
        raise InvalidInput(f"`model` must be a name on the hub or a folder, not {model!r}.")
    folder = Path(model).expanduser()
    if folder.is_dir():
        name = str(folder.resolve())
    elif isinstance(model, str) and not model.startswith((".", "~")) and not folder.is_absolute():
        name = model
    else:
        raise InvalidInput(f"The model's folder {folder} does not exist.")
    with _loading:
        if (name, head) not in _loaded:
            _loaded[name, head] = HubModel(name, head)
        return _loaded[name, head]


def regroup(values: Sequence[T], groups: Sequence[Sequence[object]]) -> list[list[T]]:
    """Cut `values` into lists as long as each of `groups`."""
    remaining = iter(values)
    return [list(islice(remaining, len(group))) for group in groups]


class HubModel:
    def __init__(self, name: str, head: Head) -> None:
        if not all(map(importlib.util.find_spec, ("transformers", "torch"))):
            raise InvalidInput(f"The model {name} needs: pip install 'otel-evals[models]'")
        import transformers

        try:
            self._network, report = getattr(transformers, _CLASSES[head]).from_pretrained(
                name, trust_remote_code=False, output_loading_info=True
            )
            self._tokenizer = transformers.AutoTokenizer.from_pretrained(
                name, trust_remote_code=False
            )
        except Exception as error:
            cause = str(error).strip().partition("\n")[0]
            raise InvalidInput(f"Cannot load {name} as a {head}: {cause}") from error
        # transformers fills missing weights with random ones, which would give random scores.
        if any(head != "text encoder" or "pooler" not in key for key in report["missing_keys"]):
            raise InvalidInput(f"{name} is not a trained {head}: it lacks the weights of one.")
        self.config = self._network.config
        trained_as = "".join(self.config.architectures or ())
        if head == "token classifier" and "SequenceClassification" in trained_as:
            raise InvalidInput(f"{name} classifies whole texts, so it is no {head}.")
        if head == "text classifier" and "TokenClassification" in trained_as:
            raise InvalidInput(f"{name} classifies single tokens, so it is no {head}.")
        if len(self._tokenizer) <= len(self._tokenizer.all_special_tokens):
            raise InvalidInput(f"{name} has no tokenizer's files. Save them beside the weights.")
        self.name, self.head = name, head
        self.labels = [str(label) for _, label in sorted(self.config.id2label.items())]
        # Some models keep two positions for themselves.
        positions = getattr(self.config, "max_position_embeddings", None) or MOST_TOKENS + 2
        longest = min(MOST_TOKENS, self._tokenizer.model_max_length, positions - 2)
        self.room: int = longest - self._tokenizer.num_special_tokens_to_add(pair=True)
        # A tokenizer changes its own settings at each call, and the network takes every core.
        self._busy = threading.Lock()

    def __reduce__(self) -> tuple[Any, ...]:
        return load, (self.name, self.head)

    def vocabulary(self) -> list[str]:
        return list(self._tokenizer.get_vocab())

    def length(self, text: str) -> int:
        """In tokens."""
        return len(self._offsets(text))

    def windows(self, text: str, room: int | None = None) -> list[tuple[int, str]]:
        """Overlapping pieces that cover `text`, each with its place, of at most `room` tokens."""
        # A piece that starts inside a word may come to a few more tokens when it stands alone.
        size = max(1, min(room or self.room, self.room) - 8)
        offsets = self._offsets(text)
        if len(offsets) <= size:
            return [(0, text)]
        overlap = size // 4
        pieces = []
        for first in range(0, len(offsets) - overlap, size - overlap):
            start, end = offsets[first][0], offsets[min(first + size, len(offsets)) - 1][1]
            pieces.append((start, text[start:end]))
        return pieces

    def run(self, rows: Sequence[tuple[str, ...]], read: Callable[[Any, Any], Any]) -> list[Any]:
        """Run texts, or pairs, that fit. `read(inputs, outputs)` gives a batch's results."""
        import torch

        distinct = list(dict.fromkeys(rows))
        results: dict[tuple[str, ...], Any] = {}
        for batch in self._batches(distinct):
            with self._busy, torch.inference_mode():
                inputs = self._encode(
                    batch, padding=len(batch) > 1, return_tensors="pt", return_offsets_mapping=True
                )
                given = {key: inputs[key] for key in inputs if key != "offset_mapping"}
                results.update(zip(batch, read(inputs, self._network(**given)), strict=True))
        return [results[row] for row in rows]

    def _batches(self, rows: list[tuple[str, ...]]) -> Iterator[list[tuple[str, ...]]]:
        """Rows of about the same length, so that little of a batch is padding."""
        if not rows:
            return
        with self._busy:
            lengths = [len(ids) for ids in self._encode(rows)["input_ids"]]
        can_pad = None not in (self._tokenizer.pad_token_id, self.config.pad_token_id)
        batch: list[tuple[str, ...]] = []
        shortest = 0
        for length, row in sorted(zip(lengths, rows, strict=True)):
            fits = (len(batch) + 1) * length <= BATCH_TOKENS and length <= 1.25 * shortest + 8
            if batch and not (can_pad and fits):
                yield batch
                batch = []
            shortest = shortest if batch else length
            batch.append(row)
        yield batch

    def _encode(self, rows: Sequence[tuple[str, ...]], **options: Any) -> Any:
        columns = [list(map(storable, column)) for column in zip(*rows, strict=True)]
        return self._tokenizer(*columns, truncation=False, verbose=False, **options)

    def _offsets(self, text: str) -> list[tuple[int, int]]:
        with self._busy:
            encoded = self._encode([(text,)], add_special_tokens=False, return_offsets_mapping=True)
        return list(encoded["offset_mapping"][0])
