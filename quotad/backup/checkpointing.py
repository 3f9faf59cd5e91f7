"""Moves the checkpoint on, over records that have passed their audit. It then stands in for them."""

import contextlib
import errno
import gc
import shutil
from collections.abc import Iterable, Iterator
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
from quotad.store.snapshots import read_anchor, read_snapshot, write_snapshot
from quotad.store.space import RESERVE_BYTES
from quotad.store.store import anchor_of, blocks_to, load_checked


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


@contextlib.contextmanager
def advancing_checkpoint(
    directory: DataDirectory, journal: RowReader, blocks: Iterable[Block], undone: str, elsewhere: Path | None = None
) -> Iterator[None]:
    """Audits the blocks that follow the checkpoint, and writes the next one. That takes effect on leaving.

    If the directory's disk has no room for it, it goes `elsewhere`, behind a link, until `bring_checkpoint_home`.
    """
    replacing = read_anchor(directory.checkpoint).sequence
    with contextlib.ExitStack() as stack:
        places = {
            path: stack.enter_context(files.partial_beside(path)) for path in (directory.checkpoint, elsewhere) if path
        }
        path, digest = _draft(_audited(directory, journal, blocks, undone), journal, places)
        gc.collect()  # So that only one state is in memory at a time.
        if digest_of(read_snapshot(places[path])[0]) != digest:
            raise StoreError(f"{places[path]} does not read back as it was written")
        yield
        if postgres_url(directory):
            from quotad.store.postgres.checkpoints import store_checkpoint
            from quotad.store.postgres.opening import connect

            with contextlib.closing(connect(directory)) as connection, connection.transaction():
                store_checkpoint(connection, places[path], replacing)
        files.publish(places[path], path)
        if path != directory.checkpoint:
            places[directory.checkpoint].symlink_to(path.absolute())
            files.publish(places[directory.checkpoint], directory.checkpoint)


def bring_checkpoint_home(directory: DataDirectory) -> None:
    path = directory.checkpoint
    if path.is_symlink() and files.free_bytes(directory.path) > path.stat().st_size + RESERVE_BYTES:
        elsewhere = path.resolve()
        with files.partial_beside(path) as partial:
            with elsewhere.open("rb") as source, files.writing(files.create(partial)) as copy:
                shutil.copyfileobj(source, copy)
            files.publish(partial, path)
        elsewhere.unlink()


def _audited(directory: DataDirectory, journal: RowReader, blocks: Iterable[Block], undone: str) -> State:
    auditor = Auditor(journal, load_checked(directory.checkpoint, journal))
    for block in blocks:
        auditor.add(block)
    if faults := auditor.finish().faults:
        raise StoreError(f"nothing was {undone}, because the records fail their audit: {faults[0]}")
    return auditor.state


def _draft(state: State, journal: RowReader, places: dict[Path, Path]) -> tuple[Path, bytes]:
    """Writes the partial file of the first place that has room."""
    anchor, (*earlier, last) = anchor_of(journal.block_holding(state.sequence)), places
    for path in earlier:
        try:
            write_snapshot(files.create(places[path]), state, anchor, RESERVE_BYTES)
            return path, digest_of(state)
        except OSError as error:
            if error.errno != errno.ENOSPC:
                raise
            places[path].unlink(missing_ok=True)
    write_snapshot(files.create(places[last]), state, anchor, RESERVE_BYTES)
    return last, digest_of(state)
