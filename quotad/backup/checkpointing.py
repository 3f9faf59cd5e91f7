"""Moves the checkpoint on, over records that have passed their audit. It then stands in for them."""

import contextlib
import errno
import shutil
from collections.abc import Iterable
from pathlib import Path

from quotad.audit.audit import Auditor, digest_of
from quotad.clock import now_ms
from quotad.ledger.records.block import Block
from quotad.ledger.state.state import State
from quotad.store import files
from quotad.store.directory import DataDirectory
from quotad.store.errors import StoreError
from quotad.store.journal import time_of
from quotad.store.location import postgres_url
from quotad.store.rows import RowReader
from quotad.store.snapshots import Anchor, read_snapshot, write_snapshot
from quotad.store.space import RESERVE_BYTES
from quotad.store.store import blocks_to


def last_old(journal: RowReader, after: int, through: int, before_ms: int) -> int:
    """The end of the blocks from before a time that follow `after`, or `after` if there are none.

    A block that a wrong clock dated in the future is as old as the next. One that a crash left unsynced is never old.
    """
    present_ms = now_ms()
    for block in blocks_to(journal, after, min(through, journal.synced)):
        if (time_ms := time_of(block)) < before_ms:
            after = block.last
        elif time_ms <= present_ms:
            break
    return after


def check_blocks(auditor: Auditor, blocks: Iterable[Block], undone: str) -> None:
    for block in blocks:
        auditor.add(block)
    if faults := auditor.finish().faults:
        raise StoreError(f"nothing was {undone}, because the records fail their audit: {faults[0]}")


def write_checkpoint(
    directory: DataDirectory, state: State, anchor: Anchor, replacing: int, elsewhere: Path | None = None
) -> None:
    """If the directory's disk has no room for it, it goes `elsewhere`, behind a link, until `bring_checkpoint_home`."""
    try:
        _write(directory, directory.checkpoint, state, anchor, replacing)
    except OSError as error:
        if error.errno != errno.ENOSPC or not elsewhere:
            raise
        _write(directory, elsewhere, state, anchor, replacing)
        with files.partial_beside(directory.checkpoint) as link:
            link.symlink_to(elsewhere.absolute())
            files.publish(link, directory.checkpoint)


def bring_checkpoint_home(directory: DataDirectory) -> None:
    path = directory.checkpoint
    if path.is_symlink() and files.free_bytes(directory.path) > path.stat().st_size + RESERVE_BYTES:
        elsewhere = path.resolve()
        with files.partial_beside(path) as partial:
            with elsewhere.open("rb") as source, files.writing(files.create(partial)) as copy:
                shutil.copyfileobj(source, copy)
            files.publish(partial, path)
        elsewhere.unlink()


def _write(directory: DataDirectory, path: Path, state: State, anchor: Anchor, replacing: int) -> None:
    with files.partial_beside(path) as partial:
        write_snapshot(files.create(partial), state, anchor, RESERVE_BYTES)
        if digest_of(read_snapshot(partial)[0]) != digest_of(state):
            raise StoreError(f"{partial} does not read back as it was written")
        if postgres_url(directory):
            from quotad.store.postgres.checkpoints import store_checkpoint
            from quotad.store.postgres.opening import connect

            with contextlib.closing(connect(directory)) as connection, connection.transaction():
                store_checkpoint(connection, partial, replacing)
        files.publish(partial, path)
