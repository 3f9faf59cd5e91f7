"""Copies the journal into history, as far as the daemon says that it is durable."""

import contextlib
import logging
import shutil
from collections.abc import Iterator

from quotad.history.batch import Batch
from quotad.history.database import Database, UnusableHistory
from quotad.ledger.groups import Group
from quotad.store.directory import DataDirectory
from quotad.store.journal import JournalReader
from quotad.store.store import anchor_of

log = logging.getLogger(__name__)

BATCH_BYTES = 32 << 20
DATABASE_NAME = "history.duckdb"


class Follower:
    def __init__(
        self, directory: DataDirectory, journal: JournalReader, durable: int, memory_mb: int, rebuild: bool
    ) -> None:
        """Starts afresh if asked to, or if what it finds is damaged or was made from another journal."""
        self._directory, self._journal = directory, journal
        try:
            if rebuild:
                raise UnusableHistory("it was asked for")
            self.database = self._open(durable, memory_mb)
        except UnusableHistory as error:
            log.warning("rebuilding %s from the journal: %s", directory.history, error)
            self._discard()
            self.database = self._open(durable, memory_mb)

    def take_in(self, durable: int) -> None:
        """Stores the next batch of groups, but none that ends past `durable`."""
        self._store_batch(self._journal.groups(self.database.sequence), durable)

    def _store_batch(self, groups: Iterator[Group], durable: int) -> bool:
        batch, size, last = Batch(self.database.book), 0, None
        for group in groups:
            if group.last > durable:
                break
            batch.add(group.records, group.first, self.database.account_count)
            size, last = size + len(group.records), group
            if size >= BATCH_BYTES or group.last == durable:
                break
        if last:
            self.database.store(batch, anchor_of(last))
        return last is not None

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
        return database.progress.anchor == anchor_of(self._journal.group_holding(database.sequence))

    def _discard(self) -> None:
        with contextlib.suppress(FileNotFoundError):
            shutil.rmtree(self._directory.history)
