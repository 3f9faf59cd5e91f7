"""The steps of `quotad archive` that change the database. They run beside the authorities."""

import contextlib
from collections.abc import Sequence
from pathlib import Path

from quotad.store.directory import DataDirectory
from quotad.store.postgres.checkpoints import store_checkpoint
from quotad.store.postgres.journal import PostgresJournal
from quotad.store.postgres.opening import connect


def publish_checkpoint(directory: DataDirectory, checkpoint: Path, replacing: int) -> None:
    with contextlib.closing(connect(directory)) as connection, connection.transaction():
        store_checkpoint(connection, checkpoint, replacing)


def delete_archived(directory: DataDirectory, through: int, keep: Sequence[int]) -> None:
    with contextlib.closing(PostgresJournal(connect(directory))) as journal:
        while journal.trim(through, keep):
            pass
