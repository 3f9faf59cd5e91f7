"""Moves old records out of the journal.

The steps are ordered so that a crash after any of them loses nothing: write the archive, audit it as read back,
publish it, publish the checkpoint that stands in for it, and only then delete. The daemon does the deleting if it
is running. On PostgreSQL the checkpoint is stored there too, and the command does the deleting.
"""

import contextlib
import itertools
import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from quotad.audit.audit import Auditor, Watch, digest_of, unwatched
from quotad.journal.v1.journal_pb2 import Record
from quotad.ledger.ledger import record_in
from quotad.ledger.records.block import Block
from quotad.ledger.state.state import State
from quotad.store import files
from quotad.store.archives import SUFFIX
from quotad.store.bundles import Header, reading_bundle, write_bundle
from quotad.store.directory import DataDirectory
from quotad.store.errors import StoreError
from quotad.store.location import postgres_url
from quotad.store.readers import open_reader
from quotad.store.rows import RowReader
from quotad.store.snapshots import Anchor, read_snapshot, write_snapshot
from quotad.store.sqlite import WAL_LIMIT_BYTES, SqliteJournal
from quotad.store.store import InUse, anchor_of, check_directory, load_checked, lock_directory, price_records

KEEP_FREE_BYTES = 2 * WAL_LIMIT_BYTES  # Little, because archiving is the way out of a low disk.


@dataclass(frozen=True)
class Outcome:
    file: Path | None  # None if no record was old enough.
    records: int
    through: int
    daemon_deletes: bool


def archive_before(directory: DataDirectory, before_ms: int, target: Path, watch: Watch = unwatched) -> Outcome:
    """Takes whole blocks from the start of the journal, up to the first that is not from before the time."""
    check_directory(directory)
    if directory.lock.stat().st_uid != os.geteuid():
        raise StoreError(f"run this as the owner of {directory.lock}, or the daemon could not read the checkpoint")
    with files.naming(directory.path), files.locked(directory.path, exclusive=True):
        with contextlib.closing(open_reader(directory)) as journal:
            auditor = Auditor(journal, load_checked(directory.checkpoint, journal))
            start, file = auditor.state.sequence, None
            if next(_old_blocks(journal, start, before_ms), None):
                file, anchor = _write_archive(journal, auditor, before_ms, target, watch)
                _link_for_history(directory, file)
                _write_checkpoint(directory, auditor.state, anchor, start)
        through = auditor.state.sequence
        # Only a running sidecar knows which of its records the authority has booked.
        left = bool(through) and (bool(auditor.state.node) or not _delete_archived(directory, auditor.state))
        return Outcome(file, through - start, through, left)


def _old_blocks(journal: RowReader, after: int, before_ms: int) -> Iterator[Block]:
    """A block that a crash left visible but unsynced is never taken."""

    def is_old(block: Block) -> bool:
        newest = Record.FromString(record_in(block.records, block.last - block.first))
        return block.last <= journal.synced and newest.time_ms < before_ms

    return itertools.takewhile(is_old, journal.blocks(after))


def _write_archive(
    journal: RowReader, auditor: Auditor, before_ms: int, target: Path, watch: Watch
) -> tuple[Path, Anchor]:
    start = auditor.state.sequence
    files.make_directory(target)
    # Named after the ledger's own records, so that several ledgers can share a directory of archives.
    stem = f"{anchor_of(journal.block_holding(start + 1)).checksum:08x}"
    with files.naming(target), files.partial_beside(target / stem) as partial:
        blocks = watch(_old_blocks(journal, start, before_ms), journal.last - start)
        write_bundle(partial, "archive", Header(start), (), blocks, KEEP_FREE_BYTES)
        with reading_bundle(partial, "archive") as written:
            for block in watch(written.blocks(), journal.last - start):
                auditor.add(block)
        if faults := auditor.finish().faults:
            raise StoreError(f"nothing was archived, because the records fail their audit: {faults[0]}")
        anchor = anchor_of(journal.block_holding(auditor.state.sequence))
        file = target / f"{start + 1:015}-{anchor.sequence:015}-{stem}{SUFFIX}"
        files.publish(partial, file)
    return file, anchor


def _link_for_history(directory: DataDirectory, file: Path) -> None:
    """History may not have read these records yet, and looks for them in the data directory."""
    files.make_directory(directory.archives)
    with contextlib.suppress(FileExistsError):
        (directory.archives / file.name).symlink_to(file.absolute())


def _write_checkpoint(directory: DataDirectory, state: State, anchor: Anchor, replacing: int) -> None:
    with files.partial_beside(directory.checkpoint) as partial:
        write_snapshot(files.create(partial), state, anchor, KEEP_FREE_BYTES)
        if digest_of(read_snapshot(partial)[0]) != digest_of(state):
            raise StoreError(f"{partial} does not read back as it was written")
        if postgres_url(directory):
            from quotad.store.postgres.archiving import publish_checkpoint

            publish_checkpoint(directory, partial, replacing)
        files.publish(partial, directory.checkpoint)


def _delete_archived(directory: DataDirectory, checkpoint: State) -> bool:
    """False if it is left to the daemon."""
    keep = list(price_records(checkpoint).values())
    if postgres_url(directory):
        from quotad.store.postgres.archiving import delete_archived

        delete_archived(directory, checkpoint.sequence, keep)
        return True
    try:
        lock = lock_directory(directory)
    except InUse:
        return False
    try:
        files.sync_directory(directory.path)  # An earlier run may have stopped just short of this.
        with contextlib.closing(SqliteJournal(directory.journal)) as journal:
            while journal.trim(checkpoint.sequence, keep):
                pass
            journal.shrink()
    finally:
        os.close(lock)
    return True
