"""Moves old records out of the journal, into a file.

The steps are ordered so that a crash after any of them loses nothing: write the archive, audit it as read back,
publish it, publish the checkpoint that stands in for it, and only then delete. A daemon that is running on the
directory's own journal does the deleting.
"""

import contextlib
import os
from dataclasses import dataclass
from pathlib import Path

from quotad.audit.audit import Watch, unwatched
from quotad.backup.checkpointing import advancing_checkpoint, last_old
from quotad.backup.housekeeping import keep_house
from quotad.backup.link import Orders
from quotad.store import files
from quotad.store.archives import SUFFIX
from quotad.store.bundles import Header, reading_bundle, write_bundle
from quotad.store.directory import DataDirectory
from quotad.store.errors import StoreError
from quotad.store.formats import FORMATS
from quotad.store.local import LocalJournal
from quotad.store.location import postgres_url
from quotad.store.readers import open_reader
from quotad.store.rows import RowReader
from quotad.store.snapshots import read_anchor, read_snapshot
from quotad.store.space import RESERVE_BYTES
from quotad.store.store import InUse, anchor_of, blocks_to, check_directory, lock_directory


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
    with contextlib.ExitStack() as stack:
        stack.enter_context(files.naming(directory.path))
        stack.enter_context(files.locked(directory.path, exclusive=True))
        if files.free_bytes(directory.path) < RESERVE_BYTES:
            directory.reserve.unlink(missing_ok=True)
        deletes = bool(postgres_url(directory)) or _seal_if_stopped(directory, stack)
        with contextlib.closing(open_reader(directory)) as journal:
            if journal.format != FORMATS[-1]:
                raise StoreError(
                    f"{journal.place} is of format {journal.format}, whose daemons could not read the checkpoint. "
                    "Upgrade them all, then run `quotad store upgrade`"
                )
            start = read_anchor(directory.checkpoint).sequence
            through = last_old(journal, start, journal.last, before_ms)
            file = _archive(directory, journal, start, through, target, watch) if through > start else None
        # Only a running sidecar knows which of its records the authority has booked.
        deletes = deletes and bool(through) and not read_snapshot(directory.checkpoint)[0].node
        if deletes:
            for _ in keep_house(directory, Orders(), is_locked=True):
                pass
        return Outcome(file, through - start, through, bool(through) and not deletes)


def _seal_if_stopped(directory: DataDirectory, stack: contextlib.ExitStack) -> bool:
    """No daemon can start until the stack is closed."""
    try:
        stack.callback(os.close, lock_directory(directory))
    except InUse:
        return False
    with contextlib.closing(LocalJournal(directory)) as journal:
        journal.seal()
    return True


def _archive(directory: DataDirectory, journal: RowReader, start: int, end: int, target: Path, watch: Watch) -> Path:
    files.make_directory(target)
    # Named after the ledger's own records, so that several ledgers can share a directory of archives.
    stem = f"{anchor_of(journal.block_holding(start + 1)).checksum:08x}"
    file = target / f"{start + 1:015}-{end:015}-{stem}{SUFFIX}"
    with files.naming(target), files.partial_beside(target / stem) as partial:
        blocks = watch(blocks_to(journal, start, end), end - start)
        write_bundle(partial, "archive", Header(start), (), blocks, RESERVE_BYTES)
        with reading_bundle(partial, "archive") as written:
            blocks = watch(written.blocks(), end - start)
            with advancing_checkpoint(directory, journal, blocks, "archived", file.with_suffix(".checkpoint")):
                files.publish(partial, file)
                _link_for_history(directory, file)
    return file


def _link_for_history(directory: DataDirectory, file: Path) -> None:
    """History and backups look for these records in the data directory."""
    files.make_directory(directory.archives)
    with contextlib.suppress(FileExistsError):
        (directory.archives / file.name).symlink_to(file.absolute())
