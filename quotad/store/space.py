"""Keeps the disk from filling: says how long it will last, and refuses new work when it runs low."""

import contextlib
import logging
import math
import time
from collections import deque

from quotad.ledger.ledger import Ledger
from quotad.store import files
from quotad.store.directory import DataDirectory

log = logging.getLogger(__name__)

LOW_DISK = b"the daemon's disk is nearly full"
SETTLEMENT_BYTES = 256  # Set aside for each unsettled reservation's last record.
LEASE_BYTES = 4096  # And for the reports of what is spent from each lease.
RESERVE_BYTES = 24 << 20
RESERVE_AT_ONCE_BELOW_BYTES = 4 << 30  # On a roomier disk, a daemon that runs only briefly need not make it.
SAMPLE_EVERY_S = 60
SAMPLES = 60
WARN_AHEAD_S = 24 * 3600
WARN_EVERY_S = 3600


class Forecast:
    """When the room runs out, if it goes on shrinking as it has in the last hour."""

    def __init__(self) -> None:
        self._samples: deque[tuple[float, int]] = deque(maxlen=SAMPLES + 1)
        self._warned_s = -float(WARN_EVERY_S)
        self.seconds_left = math.inf

    @property
    def has_begun(self) -> bool:
        return len(self._samples) > 1

    def note(self, now_s: float, room_bytes: int) -> None:
        if self._samples and now_s - self._samples[-1][0] < SAMPLE_EVERY_S:
            return
        self._samples.append((now_s, room_bytes))
        then_s, then_bytes = self._samples[0]
        used_bytes = then_bytes - room_bytes
        self.seconds_left = max(0, room_bytes) * (now_s - then_s) // used_bytes if used_bytes > 0 else math.inf
        if 0 < self.seconds_left < WARN_AHEAD_S and now_s - self._warned_s >= WARN_EVERY_S:
            self._warned_s = now_s
            log.warning(
                "at the present rate the disk runs low in %.1f hours, and Reserves and Charges are then refused",
                self.seconds_left / 3600,
            )


class DiskGuard:
    """Refuses Reserves, Charges and leases while the disk is low, so that what is left goes to settling."""

    def __init__(self, directory: DataDirectory, ledger: Ledger, min_free_bytes: int) -> None:
        self._directory = directory
        self._ledger = ledger
        self._min_free_bytes = min_free_bytes
        self.forecast = Forecast()
        self.is_low = False
        self.is_spent = False
        """Whether what is left is needed for this daemon's own holds, so that sidecars must keep their reports."""

    def ample_bytes(self) -> int:
        """Where service resumes, and what a snapshot leaves free. The margin keeps refusals from flapping."""
        return self._needed_bytes() * 5 // 4

    def tend(self) -> None:
        free = files.free_bytes(self._directory.path)
        room = free + (RESERVE_BYTES if self._directory.reserve.exists() else 0)
        is_due = self.forecast.has_begun or free < RESERVE_AT_ONCE_BELOW_BYTES
        if room == free and is_due and free > 3 * RESERVE_BYTES:
            with contextlib.suppress(OSError):
                files.take_up(self._directory.reserve, RESERVE_BYTES)
        self.forecast.note(time.monotonic(), room - self._needed_bytes())
        low = room < (self.ample_bytes() if self.is_low else self._needed_bytes()) or free < self._least_bytes()
        if low and not self.is_low:
            log.error("only %d MB of disk are left, so Reserves and Charges are refused", room >> 20)
        elif self.is_low and not low:
            log.info("%d MB of disk are free, so Reserves and Charges are served again", room >> 20)
        self.is_low, self.is_spent = low, free < self._least_bytes()
        if self._ledger.overload in (None, LOW_DISK):
            self._ledger.overload = LOW_DISK if low else None

    def _least_bytes(self) -> int:
        return self._min_free_bytes // 2 + SETTLEMENT_BYTES * len(self._ledger.state.reservations)

    def _needed_bytes(self) -> int:
        leases = sum(len(node.leases) for node in self._ledger.state.fleet.nodes.values())
        return self._least_bytes() + self._min_free_bytes // 2 + LEASE_BYTES * leases
