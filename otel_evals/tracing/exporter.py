"""The queue of finished records, and the thread that takes them to the collector.

An app's thread only appends to the queue. That takes no lock, because spans also end inside
finalizers and signal handlers. What the collector cannot take now goes to the spool.
"""

from __future__ import annotations

import logging
import threading
import time
from collections import deque
from contextlib import suppress
from enum import Enum, auto
from pathlib import Path
from queue import Empty, SimpleQueue

from google.protobuf.message import DecodeError
from opentelemetry import context

from otel_evals.errors import ConfigError, OtelEvalsError, TooLarge, Unavailable
from otel_evals.tracing import wire
from otel_evals.tracing.internals import SUPPRESS_KEY
from otel_evals.tracing.journal import Journal, records_in
from otel_evals.tracing.sender import Sender, Unreachable
from otel_evals.tracing.spool import Spool
from otel_evals.tracing.wire import Batch, Origin

BATCH_BYTES = 2 * 2**20
QUEUE_BYTES = 32 * 2**20
MAX_RETRY_S = 2.0
RESTART_S = 30.0  # before a local collector that did not start is tried again
LOOK_S = 1.0  # between looks for what other processes have spooled
FLUSH_PATIENCE_S = 30.0  # for an answer
EXIT_PATIENCE_S = 3.0
LOCAL_EXIT_PATIENCE_S = 15.0
EXIT_LIMIT_S = 120.0
LOG_EVERY_S = 10.0

log = logging.getLogger("otel_evals")


class Outcome(Enum):
    SENT = auto()
    BUSY = auto()
    UNREACHABLE = auto()
    BROKEN = auto()


class Exporter:
    def __init__(self, sender: Sender, spool: Spool, delay_s: float, batch_size: int) -> None:
        self._sender = sender
        self._spool = spool
        self._delay_s = delay_s
        self._batch_size = batch_size
        self._queue: deque[tuple[Origin, bytes]] = deque()
        self._queued_bytes = 0  # threads race on it, so it is reset when the queue empties
        self._in_flight: list[Batch] = []
        self._working = False
        self._journal: Journal | None = None
        self._spilling = threading.RLock()  # held while records are in neither queue nor spool
        self._requests: SimpleQueue[SimpleQueue[Outcome] | None] = SimpleQueue()
        self._unstarted = [threading.Thread(target=self._run, name="otel-evals", daemon=True)]
        self._outcome = Outcome.SENT
        self._progress_at = 0.0
        self._logged_at = -LOG_EVERY_S
        self._dropped_at_flush = self._dropped_at_log = 0
        self._drop_reason = ""
        self.dropped = 0
        self.is_synchronous = False  # whether a piece of work waits for its records to be safe

    def keep_journal(self) -> None:
        self._journal = self._journal or Journal(self._spool)

    def start(self) -> None:
        # A thread cannot start late in the interpreter's exit. The records are then spooled.
        with suppress(IndexError, RuntimeError):
            self._unstarted.pop().start()

    def submit(self, origin: Origin, record: bytes, *, ends_work: bool = False) -> None:
        self._queue.append((origin, record))
        self._queued_bytes += len(record)
        if self._journal:
            self._journal.append(origin, record)
        if self._unstarted:
            self.start()
        if self._queued_bytes > QUEUE_BYTES:
            self._spill_some(must=True)
        if ends_work and self.is_synchronous:
            self.secure(retry=False)

    def flush(self, down_s: float, timeout_s: float | None = None) -> bool:
        """Whether the collector has committed all that was submitted since the last flush.

        Without a timeout, a collector that cannot be reached is waited for `down_s`.
        """
        if timeout_s is None:
            sent = self._settle(FLUSH_PATIENCE_S, down_s, float("inf"))
        else:
            sent = self._settle(timeout_s, timeout_s, timeout_s)
        whole, self._dropped_at_flush = self.dropped == self._dropped_at_flush, self.dropped
        self._log_drops()
        return sent and whole

    def secure(self, *, retry: bool = True) -> None:
        """Get every record out of this process: to the collector if it answers, else to the spool.

        Without `retry`, a collector that has just failed is not waited for again.
        """
        if self._unstarted and not self._queue:
            return
        patience_s = LOCAL_EXIT_PATIENCE_S if self._sender.is_local else EXIT_PATIENCE_S
        hopeful = retry or self._outcome is Outcome.SENT
        if not (hopeful and self._settle(patience_s, 0, EXIT_LIMIT_S)):
            self._note(Outcome.UNREACHABLE, "it has not answered in time")
            pages = self._journal.turn_page() if self._journal else []
            for batch in self._take_in_flight():
                self._keep(batch, must=True)
            while self._queue:
                self._spill_some(must=True)
            self._forget(pages)
        self._log_drops()

    def close(self) -> None:
        self.secure()
        self._unstarted.clear()
        self._requests.put(None)

    def drop(self, count: int, reason: object) -> None:
        self.dropped += count
        self._drop_reason = str(reason)
        if time.monotonic() - self._logged_at > LOG_EVERY_S:
            self._log_drops()

    def _log_drops(self) -> None:
        if count := self.dropped - self._dropped_at_log:
            self._dropped_at_log, self._logged_at = self.dropped, time.monotonic()
            message = "Dropped %d spans or scores (%d in all): %s"
            log.warning(message, count, self.dropped, self._drop_reason)

    def _settle(self, patience_s: float, unreachable_s: float, limit_s: float) -> bool:
        """Ask for rounds until one sends everything, while the collector makes progress."""
        if not (self._queue or self._working or self._spool.waiting() or self._spool.journals()):
            return True
        self.start()
        began = time.monotonic()
        reply: SimpleQueue[Outcome] = SimpleQueue()
        self._requests.put(reply)
        while (now := time.monotonic()) < began + limit_s:
            if self._sender.joining:
                self._progress_at = now
            quiet_s = now - max(began, self._progress_at)
            if quiet_s > patience_s:
                break
            try:
                outcome = reply.get(timeout=min(0.1, began + limit_s - now))
            except Empty:
                continue
            if outcome is Outcome.SENT:
                return True
            if outcome is Outcome.BROKEN or (
                outcome is Outcome.UNREACHABLE and quiet_s >= unreachable_s
            ):
                break
            time.sleep(0.2)
            self._requests.put(reply)
        return False

    def _run(self) -> None:
        # Without this, an instrumented HTTP client would trace each export, for ever.
        context.attach(context.set_value(SUPPRESS_KEY, True))
        if expired := self._spool.expire():
            self.drop(expired, "they waited in the spool for over a week")
        self._round(look=True, thorough=False, connect=True)
        wait_s, look_at = self._delay_s, time.monotonic() + LOOK_S
        while True:
            replies = []
            with suppress(Empty):
                replies.append(self._requests.get(timeout=wait_s))
                while True:
                    replies.append(self._requests.get_nowait())
            if None in replies:
                return
            look = bool(replies) or self._outcome is not Outcome.SENT or time.monotonic() > look_at
            if look:
                look_at = time.monotonic() + LOOK_S
            if (look or self._queue) and not self._is_resting():
                self._round(look=look, thorough=bool(replies))
            for reply in filter(None, replies):
                reply.put(self._outcome)
            failing = self._outcome is not Outcome.SENT
            wait_s = min(wait_s * 2, MAX_RETRY_S) if failing else self._delay_s

    def _is_resting(self) -> bool:
        broken = self._outcome is Outcome.BROKEN
        return broken and time.monotonic() < self._progress_at + RESTART_S

    def _round(self, *, look: bool, thorough: bool, connect: bool = False) -> None:
        """Send what is in the queue now, and with `look` what is on disk. Spool it on a failure."""
        pages = []
        try:
            if connect:
                self._sender.address()
            self._working = True
            pages = self._journal.turn_page() if self._journal else []
            self._send_queue()
            if look:
                self._send_spool(thorough)
            self._note(Outcome.SENT, "")
        except Exception as error:
            self._working = True
            if isinstance(error, Unavailable):
                busy = self._sender.is_local or not isinstance(error, Unreachable)
                self._note(Outcome.BUSY if busy else Outcome.UNREACHABLE, error)
            else:
                self._note(Outcome.BROKEN, error)
                self._progress_at = time.monotonic()
            for batch in self._take_in_flight():
                self._keep(batch, must=False)
            left = len(self._queue)
            while left > 0 and (moved := self._spill_some(must=False)):
                left -= moved
        finally:
            self._forget(pages)
            self._working = False

    def _forget(self, pages: list[Path]) -> None:
        if self._journal:
            self._journal.forget(pages)

    def _send_queue(self) -> None:
        left = len(self._queue)
        while left > 0 and (records := self._take()):
            left -= len(records)
            self._in_flight = pending = wire.batches(records)
            for batch in list(pending):
                self._deliver(batch)
                pending.remove(batch)

    def _send_spool(self, thorough: bool) -> None:
        """A `thorough` look also takes what running children have yet to send themselves."""
        for path, is_orphan in self._spool.journals():
            if is_orphan or (thorough and not self._journal):
                for batch in wire.batches(records_in(path)):
                    self._deliver(batch)
            if is_orphan:
                path.unlink(missing_ok=True)
        with self._spilling:
            paths = self._spool.waiting()
        for path in paths:
            if spooled := self._spool.read(path):
                self._deliver(spooled)
                path.unlink(missing_ok=True)

    def _deliver(self, batch: Batch) -> None:
        """Returns once the batch is committed, or refused for good."""
        try:
            answer = self._sender.post(batch)
        except (Unavailable, ConfigError):
            raise
        except OtelEvalsError as error:
            if isinstance(error, TooLarge) and batch.size > 1:
                records, middle = wire.records_of(batch), batch.size // 2
                for half in wire.batches(records[:middle]) + wire.batches(records[middle:]):
                    self._deliver(half)
            else:
                self.drop(batch.size, f"the collector at {self._sender.where} said: {error}")
        else:
            try:
                rejected, reason = wire.rejections(batch.signal, answer)
            except DecodeError:
                raise Unreachable("what answers there is not a collector") from None
            if rejected:
                self.drop(rejected, reason)
        self._progress_at = time.monotonic()

    def _take(self) -> list[tuple[Origin, bytes]]:
        records: list[tuple[Origin, bytes]] = []
        size = 0
        try:
            while size < BATCH_BYTES and len(records) < self._batch_size:
                records.append(self._queue.popleft())
                size += len(records[-1][1])
            self._queued_bytes -= size
        except IndexError:
            self._queued_bytes = 0
        return records

    def _take_in_flight(self) -> list[Batch]:
        batches, self._in_flight = list(self._in_flight), []
        return batches

    def _spill_some(self, *, must: bool) -> int:
        """Move one batch of records to the spool, and return how many have left the queue."""
        with self._spilling:
            records = self._take()
            kept = [self._keep(batch, must=must) for batch in wire.batches(records)]
        return len(records) if all(kept) else 0

    def _keep(self, batch: Batch, *, must: bool) -> bool:
        """Spool a batch. If that fails it goes back in the queue, unless it `must` leave memory."""
        try:
            self._spool.put(batch)
        except OSError as error:
            if must:
                self.drop(batch.size, f"the spool {self._spool.folder} cannot take them: {error}")
            else:
                records = wire.records_of(batch)
                self._queue.extendleft(reversed(records))
                self._queued_bytes += sum(len(record) for _, record in records)
            return False
        return True

    def _note(self, outcome: Outcome, reason: object) -> None:
        if outcome is not Outcome.SENT and self._outcome is Outcome.SENT:
            message = "The collector at %s is not taking spans: %s. They wait in %s."
            log.warning(message, self._sender.where, str(reason).rstrip("."), self._spool.folder)
        self._outcome = outcome
