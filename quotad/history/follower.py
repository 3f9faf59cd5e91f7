"""Copies the journal into history, as far as the daemon says that it is durable."""

import contextlib
import logging
import shutil
import time

from quotad.history.database import Database, UnusableHistory
from quotad.history.gaps import bridge_gap
from quotad.history.ids import Ids, starts_of
from quotad.history.retention import forget_receipts
from quotad.store import files
from quotad.store.archives import WithArchives
from quotad.store.directory import DataDirectory
from quotad.store.errors import StoreError
from quotad.store.journal import JournalReader
from quotad.store.snapshots import read_anchor, read_snapshot
from quotad.store.store import anchor_of

log = logging.getLogger(__name__)

# Of the memory setting, what is not the database's: the process itself, and a batch of blocks in its various forms.
BASE_MB = 124
BATCHES_PER_MEMORY = 32
COPIES_OF_A_BATCH = 3
DATABASE_NAME = "history.duckdb"


class Follower:
    def __init__(
        self, directory: DataDirectory, journal: JournalReader, durable: int, memory_mb: int, rebuild: bool
    ) -> None:
        """Starts afresh if asked to, or if what it finds is damaged or was made from another journal."""
        self._directory, self._journal = directory, WithArchives(journal, directory.archives)
        self._paused = False
        self._batch_bytes = min(64 << 20, (memory_mb << 20) // BATCHES_PER_MEMORY)
        memory_mb -= BASE_MB + COPIES_OF_A_BATCH * (self._batch_bytes >> 20)
        self.expired_before_ms = self._forgotten_before_ms = 0
        try:
            if rebuild:
                raise UnusableHistory("it was asked for")
            self.database = self._open(durable, memory_mb)
        except UnusableHistory as error:
            log.warning("rebuilding %s from the journal: %s", directory.history, error)
            self._discard()
            self.database = self._open(durable, memory_mb)

    def take_in(self, durable: int, keep_free_mb: int = 0) -> None:
        """Stores the next batch of blocks, but none that ends past `durable`. It waits while the disk is low."""
        was_paused, self._paused = self._paused, files.free_bytes(self._directory.history) >> 20 < keep_free_mb
        if self._paused:
            if not was_paused:
                log.error("paused, until %d MB of disk are free", keep_free_mb)
            return
        if (before_ms := self.expired_before_ms) > self._forgotten_before_ms:
            forget_receipts(self.database, before_ms)
            self._forgotten_before_ms = before_ms
        if durable <= self.database.sequence:
            return
        try:
            self._store_batch(durable)
        except StoreError as error:
            if not self._is_archived(self.database.sequence + 1):
                raise
            bridge_gap(self.database, self._journal, *read_snapshot(self._directory.checkpoint))
            log.warning(
                "reports lack archived records up to %d: %s. Once the archives are in %s, run `quotad history rebuild`",
                self.database.sequence,
                error,
                self._directory.archives,
            )

    def _store_batch(self, durable: int) -> None:
        batch, size, last = self.database.new_batch(), 0, None
        try:
            for block in self._journal.blocks(self.database.sequence):
                if block.last > durable:
                    break
                batch.add(block.records, block.first, self.database.account_count)
                size, last = size + len(block.records), block
                if size >= self._batch_bytes or block.last == durable:
                    break
        except StoreError:
            if last is None:  # Otherwise what came before the fault is stored, and the next batch meets it again.
                raise
        if last:
            self.database.store(batch, anchor_of(last))

    def _open(self, durable: int, memory_mb: int) -> Database:
        self._directory.history.mkdir(mode=0o700, exist_ok=True)
        database = Database(self._directory.history / DATABASE_NAME, memory_mb)
        with contextlib.ExitStack() as on_failure:
            on_failure.callback(database.close)
            if database.sequence > durable or (database.sequence and not self._is_from_this_journal(database)):
                raise UnusableHistory("the journal was restored or replaced")
            on_failure.pop_all()
        return database

    def _is_from_this_journal(self, database: Database) -> bool:
        """Behind the checkpoint, the journal may have only a piece of the block, or none."""
        try:
            is_anchored = database.progress.anchor == anchor_of(self._journal.block_holding(database.sequence))
        except StoreError:
            if not self._is_archived(database.sequence):
                raise
            is_anchored = False
        if is_anchored or not self._is_archived(database.sequence):
            return is_anchored
        # Two journals part only at a start, and an id holds the random value of its own.
        archived = Ids(starts_of(read_snapshot(self._directory.checkpoint)[0]))
        return archived.receipt_id(database.sequence) == database.ids.receipt_id(database.sequence)

    def _is_archived(self, sequence: int) -> bool:
        return sequence <= read_anchor(self._directory.checkpoint).sequence

    def _discard(self) -> None:
        """Once records have been archived, the old history may be the only copy of them at hand, so it is kept."""
        folder = self._directory.history
        if folder.exists() and self._directory.checkpoint.exists():
            kept = folder.rename(folder.with_name(f"history.old-{time.time_ns() // 1_000_000}"))
            log.warning("the old history is now %s. Delete it once the new one is whole", kept)
        elif folder.exists():
            shutil.rmtree(folder)
