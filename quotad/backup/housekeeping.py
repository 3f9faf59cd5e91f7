"""Compacts the journal, and deletes what is archived or past the retention period.

The daemon runs this in a child process. Each step leaves the journal whole, so the child may be killed at any moment.
"""

import contextlib
import logging
from collections.abc import Iterator

from quotad.backup.checkpointing import advancing_checkpoint, bring_checkpoint_home, last_old
from quotad.backup.link import EVERYTHING, Orders
from quotad.ledger.state.state import State
from quotad.store import files
from quotad.store.compaction import pack_rows, pack_segments
from quotad.store.directory import DataDirectory
from quotad.store.local import open_table
from quotad.store.location import postgres_url
from quotad.store.readers import open_reader
from quotad.store.rows import RowReader, Table
from quotad.store.snapshots import read_anchor
from quotad.store.store import (
    blocks_to,
    blocks_to_end,
    check_anchor,
    load_checked,
    newest_saved,
    replay_block,
)
from quotad.store.trimming import trim

log = logging.getLogger(__name__)


def keep_house(directory: DataDirectory, orders: Orders, is_locked: bool = False) -> Iterator[None]:
    """Does a little at each step. `is_locked` says that the caller has the directory's exclusive lock."""
    if postgres_url(directory):
        from quotad.store.postgres.opening import connect
        from quotad.store.postgres.table import PostgresTable

        with contextlib.closing(PostgresTable(connect(directory))) as table:
            yield from _delete(directory, table, EVERYTHING, orders, is_locked)
            yield from pack_rows(table, table.horizon().through)
    else:
        with open_table(directory) as database:
            yield from pack_rows(database, read_anchor(directory.checkpoint).sequence)
            yield from pack_segments(directory, database)
            yield from _delete(directory, database, database.last, orders, is_locked)
            database.shrink(orders.keep_free_bytes)
    with _alone(directory, is_locked) as is_alone:
        if is_alone:
            bring_checkpoint_home(directory)


@contextlib.contextmanager
def _alone(directory: DataDirectory, is_locked: bool) -> Iterator[bool]:
    """False while an audit, a backup or an archive is running."""
    with contextlib.ExitStack() as stack:
        if not is_locked:
            with contextlib.suppress(BlockingIOError):
                stack.enter_context(files.locked(directory.path, exclusive=True, wait=False))
                is_locked = True
        yield is_locked


def _delete(directory: DataDirectory, table: Table, reach: int, orders: Orders, is_locked: bool) -> Iterator[None]:
    """The table holds the records up to `reach`."""
    reach = min(reach, orders.deletable_through)
    with _alone(directory, is_locked) as is_alone, contextlib.closing(open_reader(directory)) as journal:
        if not is_alone:
            return
        if orders.expired_before_ms:
            _expire(directory, journal, min(reach, orders.expirable_through), orders.expired_before_ms)
        anchor = read_anchor(directory.checkpoint)
        if table.horizon().through < anchor.sequence <= reach:
            check_anchor(directory.checkpoint, anchor, journal.block_holding(anchor.sequence))
            files.sync_directory(directory.path)  # Whoever wrote the checkpoint may have stopped just short of this.
            yield from trim(table, anchor.sequence, _present_state(directory))
            log.info("the old records, up to %d, are out of the journal", anchor.sequence)


def _expire(directory: DataDirectory, journal: RowReader, through: int, before_ms: int) -> None:
    start = read_anchor(directory.checkpoint).sequence
    if (end := last_old(journal, start, through, before_ms)) > start:
        with advancing_checkpoint(directory, journal, blocks_to(journal, start, end), "deleted"):
            log.info("the records up to %d are past the retention period, and have passed their audit", end)


def _present_state(directory: DataDirectory) -> State:
    with contextlib.closing(open_reader(directory)) as journal:
        state = load_checked(newest_saved(directory), journal)
        for block in blocks_to_end(journal, state.sequence):
            replay_block(state, block)
    return state
