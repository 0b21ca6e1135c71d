"""Masking a stream's text, where one value may be split over chunks and requests.

A chunk is stored at once, with a star for each character that is masked or not yet decided, so
offsets keep their meaning. Its real text waits in memory. Once later chunks have decided all of
it, its row is given out again, marked `settled`, to replace what was stored.
"""

import threading
from bisect import bisect_right
from collections import OrderedDict
from collections.abc import Iterable
from operator import itemgetter

from otel_evals import attributes as names
from otel_evals_collector.ingest.batch import Row
from otel_evals_collector.ingest.masking import Masker

STAR = "*"
MAX_STREAMS = 20_000
MAX_WAITING_CHARS = 32 << 20
_ROW_CHARS = 1024  # what a waiting row costs beside its text
_TEXTS = ("project", "policy", "stop_reason")


class _Stream:
    def __init__(self, masker: Masker) -> None:
        self.waiting: dict[int, Row] = {}  # by index, until committed in their last form
        self.ended = False
        self._scanners = [finder.scanner() for finder in masker.finders]
        self._starts = [0]  # where each chunk that was read begins, and where the next one will
        self._decided = 0
        self._hidden: list[tuple[int, int]] = []  # in order, and not overlapping

    def read(self) -> None:
        """Read on up to the first chunk that is missing."""
        while not self.ended and (row := self.waiting.get(len(self._starts) - 1)):
            try:
                readings = [s.feed(row["text"], row["is_final"]) for s in self._scanners]
            except TimeoutError:  # a pattern gave up, so the rest stays undecided
                self.ended = True
                break
            self.ended = row["is_final"]
            self._starts.append(self._starts[-1] + len(row["text"]))
            self._decided = min(reading.decided for reading in readings)
            for finding in (finding for reading in readings for finding in reading.findings):
                self._hide(finding.start, finding.end)

    def masked(self, row: Row) -> Row:
        index, text = row["chunk_index"], row["text"]
        starts = self._starts[index : index + 2]
        if len(starts) < 2 or starts[1] - starts[0] != len(text):
            return row | {"text": STAR * len(text)}
        (first, last), pieces = starts, []
        done, shown = first, min(max(self._decided, first), last)
        for place in range(bisect_right(self._hidden, first, key=itemgetter(1)), len(self._hidden)):
            start, end = (min(max(at, first), shown) for at in self._hidden[place])
            if start == shown:
                break
            pieces += [text[done - first : start - first], STAR * (end - start)]
            done = end
        pieces += [text[done - first : shown - first], STAR * (last - shown)]
        return row | {"text": "".join(pieces), "settled": shown == last}

    def settled(self) -> list[int]:
        """The chunks that are wholly decided, but not yet committed so."""
        count = bisect_right(self._starts, self._decided) - 1
        return [index for index in self.waiting if index < count]

    def _hide(self, start: int, end: int) -> None:
        later = []
        while self._hidden and self._hidden[-1][1] >= start:
            other = self._hidden.pop()
            if other[0] > end:
                later.append(other)
            else:
                start, end = min(start, other[0]), max(end, other[1])
        self._hidden += [(start, end), *reversed(later)]


class ChunkMasker:
    """Any thread may use one. Past its bounds it forgets the stream that has been quiet longest,
    whose undecided text then stays starred."""

    def __init__(self) -> None:
        self._streams: OrderedDict[tuple[str, str], _Stream] = OrderedDict()
        self._waiting_chars = 0
        self._lock = threading.Lock()

    def mask(self, chunks: list[Row], masker: Masker) -> list[Row]:
        """The rows to store: these chunks, and earlier ones that they decide."""
        rows = [_masked_but_for_text(row, masker) for row in chunks]
        if masker.hides(names.CHUNK_TEXT) or masker.hides(names.OUTPUT):
            return [row | {"text": None} for row in rows]
        if not masker.finders:
            return rows
        masked = [row for row in rows if row["text"] is None]
        by_stream: dict[tuple[str, str], dict[int, Row]] = {}
        for row in rows:
            if row["text"] is not None:
                by_stream.setdefault(_ids(row), {}).setdefault(row["chunk_index"], row)
        with self._lock:
            for ids, arrived in by_stream.items():
                masked += self._take(ids, arrived, masker)
            while len(self._streams) > MAX_STREAMS or self._waiting_chars > MAX_WAITING_CHARS:
                self._forget(next(iter(self._streams)))
        return masked

    def committed(self, rows: Iterable[Row]) -> None:
        """Let go of the real text of the rows that are now stored in their last form."""
        with self._lock:
            for row in rows:
                if row.get("settled") and (stream := self._streams.get(_ids(row))):
                    if held := stream.waiting.pop(row["chunk_index"], None):
                        self._waiting_chars -= _size(held)
                    if stream.ended and not stream.waiting:
                        self._forget(_ids(row))

    def _take(self, ids: tuple[str, str], arrived: dict[int, Row], masker: Masker) -> list[Row]:
        if ids not in self._streams:
            self._streams[ids] = _Stream(masker)
        self._streams.move_to_end(ids)
        stream = self._streams[ids]
        for index, row in arrived.items():
            if stream.waiting.setdefault(index, row) is row:
                self._waiting_chars += _size(row)
        stream.read()
        due = arrived.keys() | stream.settled()
        return [stream.masked(stream.waiting[index]) for index in sorted(due)]

    def _forget(self, ids: tuple[str, str]) -> None:
        self._waiting_chars -= sum(map(_size, self._streams.pop(ids).waiting.values()))


def _masked_but_for_text(row: Row, masker: Masker) -> Row:
    masked: Row = {column: masker.text(row[column]) for column in _TEXTS if row.get(column)}
    if row.get("scores"):
        masked["scores"] = masker.json(row["scores"])
    return row | masked | {"input": None, "is_final": bool(row.get("is_final"))}


def _ids(row: Row) -> tuple[str, str]:
    return row["trace_id"], row["span_id"]


def _size(row: Row) -> int:
    return len(row["text"]) + _ROW_CHARS
