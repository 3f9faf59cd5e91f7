"""Copies the journal into history, as far as the daemon says that it is durable."""

import contextlib
import logging
import shutil
from pathlib import Path

from quotad.history.batch import Batch
from quotad.history.database import Database, UnusableHistory
from quotad.store.journal import JournalReader
from quotad.store.store import anchor_of

log = logging.getLogger(__name__)

BATCH_BYTES = 32 << 20
DATABASE_NAME = "history.duckdb"


def open_history(folder: Path, journal: JournalReader, durable: int, memory_mb: int, rebuild: bool) -> Database:
    """Starts afresh if asked to, or if what is in the folder is damaged or was made from another journal."""
    if not rebuild:
        try:
            return _open_matching(folder, journal, durable, memory_mb)
        except UnusableHistory as error:
            log.warning("rebuilding %s from the journal: %s", folder, error)
    with contextlib.suppress(FileNotFoundError):
        shutil.rmtree(folder)
    return _open_matching(folder, journal, durable, memory_mb)


def _open_matching(folder: Path, journal: JournalReader, durable: int, memory_mb: int) -> Database:
    folder.mkdir(mode=0o700, exist_ok=True)
    database = Database(folder / DATABASE_NAME, memory_mb)
    with contextlib.ExitStack() as on_failure:
        on_failure.callback(database.close)
        anchor = database.progress.anchor
        if anchor.sequence and (
            anchor.sequence > durable or anchor != anchor_of(journal.group_holding(anchor.sequence))
        ):
            raise UnusableHistory("the journal was restored or replaced")
        on_failure.pop_all()
    return database


def take_in_batch(database: Database, journal: JournalReader, durable: int) -> None:
    """Stores the next groups, but none that ends past `durable`."""
    batch, size, last = Batch(database.book), 0, None
    for group in journal.groups(database.progress.anchor.sequence):
        if group.last > durable:
            break
        batch.add(group.records, group.first, database.account_count)
        size, last = size + len(group.records), group
        if size >= BATCH_BYTES or group.last == durable:
            break
    if last:
        database.store(batch, anchor_of(last))
