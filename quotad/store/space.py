"""Keeps the disk from filling: refuses new work when it runs low, and deletes what has been archived."""

import logging

from quotad.ledger.ledger import Ledger
from quotad.store import files
from quotad.store.errors import StoreError
from quotad.store.snapshots import Anchor, read_anchor
from quotad.store.sqlite import WAL_LIMIT_BYTES
from quotad.store.store import Store, check_anchor, price_records

log = logging.getLogger(__name__)

LOW_DISK = b"the daemon's disk is nearly full"
SETTLEMENT_BYTES = 256  # Set aside for each unsettled reservation's last record.


class DiskGuard:
    """Refuses Reserves and Charges while the disk is low, so that what is left goes to Commits and Releases."""

    def __init__(self, store: Store, ledger: Ledger, min_free_bytes: int) -> None:
        self._store = store
        self._ledger = ledger
        self._min_free_bytes = min_free_bytes
        self._low = False

    def ample_bytes(self) -> int:
        """Where service resumes, and what a snapshot leaves free. The margin keeps refusals from flapping."""
        return self._needed_bytes() * 5 // 4

    def tend(self) -> None:
        room = files.free_bytes(self._store.directory.path)
        wanted = self.ample_bytes() if self._low else self._needed_bytes()
        if WAL_LIMIT_BYTES <= room < wanted:  # The write-ahead log cannot use space inside the database.
            room += self._store.journal.reusable_bytes()
        low = room < wanted
        if low and not self._low:
            log.error("only %d MB of disk are left, so Reserves and Charges are refused", room >> 20)
        elif self._low and not low:
            log.info("%d MB of disk are free, so Reserves and Charges are served again", room >> 20)
        self._low = low
        if self._ledger.overload in (None, LOW_DISK):
            self._ledger.overload = LOW_DISK if low else None

    def _needed_bytes(self) -> int:
        return self._min_free_bytes + SETTLEMENT_BYTES * len(self._ledger.state.reservations)


class Trimmer:
    """Deletes the blocks behind the checkpoint, a slice at each call, so that the daemon stays the only writer."""

    def __init__(self, store: Store, ledger: Ledger) -> None:
        self._store = store
        self._ledger = ledger
        self._anchor = Anchor(0, 0)
        self._keep: list[int] | None = None  # None when there is nothing to delete.
        self._complaint = ""

    def tend(self) -> None:
        try:
            self._look_for_checkpoint()
        except StoreError as error:
            if self._complaint != str(error):
                self._complaint = str(error)
                log.error("nothing is deleted from the journal: %s", error)
        if self._keep is not None and not self._store.journal.trim(self._anchor.sequence, self._keep):
            self._keep = None
            log.info("the archived records, up to %d, are out of the journal", self._anchor.sequence)

    def _look_for_checkpoint(self) -> None:
        path = self._store.directory.checkpoint
        anchor = read_anchor(path)
        if anchor.sequence > self._anchor.sequence:
            check_anchor(path, anchor, self._store.journal.block_holding(anchor.sequence))
            with files.naming(path):
                files.sync_directory(path.parent)  # `quotad archive` may not have got that far.
            self._anchor, self._keep = anchor, list(price_records(self._ledger.state).values())
