"""Runs the housekeeping child when the journal has grown, when records have been archived, and every hour."""

import logging
import subprocess
import sys
import time
from collections.abc import Callable

import msgspec

from quotad.backup.link import EVERYTHING, ChildOrders, Orders
from quotad.daemon.settings import Settings
from quotad.ledger.commands.clock import trusted_now_ms
from quotad.ledger.ledger import Ledger
from quotad.store.errors import StoreError
from quotad.store.formats import FORMATS
from quotad.store.snapshots import read_anchor
from quotad.store.store import Store

log = logging.getLogger(__name__)

ROUND_MS = 3_600_000
ROUNDS_PER_RETENTION = 4
REST_S = 5
LOOK_EVERY_S = 0.5
RETRY_S = 60


def round_ms(settings: Settings) -> int:
    return max(1, min(ROUND_MS, settings.retain_ms // ROUNDS_PER_RETENTION)) if settings.retain_ms else ROUND_MS


def expired_before_ms(settings: Settings, ledger: Ledger) -> int:
    """Receipts from before this time are past the retention period. It moves on once a round. 0 if all are kept."""
    if not settings.retain_ms or ledger.journal_format < FORMATS[-1]:
        return 0
    before_ms = max(0, trusted_now_ms(ledger) - settings.retain_ms)
    return before_ms - before_ms % round_ms(settings)


class Housekeeper:
    def __init__(
        self,
        settings: Settings,
        store: Store,
        ledger: Ledger,
        *,
        deletable_through: Callable[[], int] = lambda: EVERYTHING,
        expirable_through: Callable[[], int] = lambda: EVERYTHING,
    ) -> None:
        self._settings, self._store, self._ledger = settings, store, ledger
        self._deletable_through, self._expirable_through = deletable_through, expirable_through
        self._round_s = round_ms(settings) / 1000
        self._child: subprocess.Popen[bytes] | None = None
        now_s = time.monotonic()
        self._next_look_s, self._rested_s = now_s, now_s + REST_S
        self._next_round_s = now_s + (min(REST_S, self._round_s) if settings.retain_ms else self._round_s)
        self._checkpoint = self._trimmed = 0  # As they were last seen.

    def tend(self) -> None:
        if (now_s := time.monotonic()) < self._next_look_s or self._ledger.journal_format < FORMATS[-1]:
            return
        self._next_look_s = now_s + LOOK_EVERY_S
        if self._child:
            if (status := self._child.poll()) is not None:
                self._child, self._rested_s = None, now_s + REST_S
                if status:
                    self._next_look_s = self._next_round_s = now_s + min(RETRY_S, self._round_s)
        elif (is_round := now_s >= self._next_round_s) or self._has_archived(now_s):
            self._store.journal.seal()
            self._next_round_s = now_s + self._round_s if is_round else self._next_round_s
            self._start(expired_before_ms(self._settings, self._ledger) if is_round else 0)
        elif now_s >= self._rested_s and self._store.journal.wants_compaction():
            self._start(0)

    def close(self) -> None:
        if self._child:
            self._child.kill()
            self._child.wait()

    def _has_archived(self, now_s: float) -> bool:
        """Whether the journal has records to delete. A child may have had to leave them, for an audit's sake."""
        try:
            sequence = read_anchor(self._store.directory.checkpoint).sequence
        except StoreError:
            return False
        if not self._trimmed < sequence <= self._deletable_through():
            return False
        if sequence == self._checkpoint and now_s < self._rested_s:
            return False
        self._checkpoint, self._trimmed = sequence, self._store.journal.horizon().through
        return self._trimmed < sequence

    def _start(self, expired_before_ms: int) -> None:
        settings, directory = self._settings, self._store.directory
        orders = Orders(
            self._deletable_through(), expired_before_ms, self._expirable_through(), settings.min_free_mb << 20
        )
        told = ChildOrders(bytes(directory.path.absolute()), directory.store_url, settings.log_format, orders)
        try:
            # In a process group of its own, so that Ctrl-C reaches only the daemon.
            self._child = subprocess.Popen(
                [sys.executable, "-P", "-m", "quotad.daemon.housekeeping_child"], stdin=subprocess.PIPE, process_group=0
            )
            assert self._child.stdin
            with self._child.stdin as pipe:
                pipe.write(msgspec.json.encode(told))
        except OSError as error:
            log.error("housekeeping cannot start: %s", error)
