"""Moves a SQLite ledger into PostgreSQL, in one transaction that is audited before it commits.

The directory notes the database just before the commit, and no daemon starts on its SQLite journal from then on. So
the ledger is never served from both, and after a crash at any step, running it again finishes the job.
"""

import contextlib
import itertools
import os

from quotad.audit.audit import Auditor, Report, Watch, unwatched
from quotad.store import files
from quotad.store.directory import DataDirectory
from quotad.store.errors import StoreError
from quotad.store.local_reader import LocalReader
from quotad.store.location import Location, read_location, write_location
from quotad.store.postgres.connection import Connection
from quotad.store.postgres.journal import PostgresJournal
from quotad.store.postgres.moving import copy_in
from quotad.store.postgres.schema import create_ledger, ledger_in
from quotad.store.postgres.url import without_secrets
from quotad.store.store import blocks_to_end, check_directory, load_checked, lock_directory

OLD_JOURNAL = "moved"


def move_to_postgres(directory: DataDirectory, url: str, watch: Watch = unwatched) -> Report | None:
    """None if only the last step of an earlier run was left."""
    check_directory(directory)
    if not directory.journal.exists():
        raise StoreError(f"{directory.path} has no SQLite journal to move")
    if directory.lock.stat().st_uid != os.geteuid():
        raise StoreError(f"run this as the owner of {directory.lock}, or the daemon could not read what it writes")
    with contextlib.ExitStack() as stack:
        stack.callback(os.close, lock_directory(directory))
        stack.enter_context(files.locked(directory.path, exclusive=True))
        connection = stack.enter_context(contextlib.closing(Connection(url)))
        connection.open()
        noted, report = read_location(directory), None
        if not (noted and noted.ledger == ledger_in(connection)):
            if noted and noted.url != without_secrets(url):
                raise StoreError(f"a move to {noted.url} was begun, and may have happened. Finish that one")
            with contextlib.closing(LocalReader(directory)) as source, connection.transaction():
                report = _copy(directory, source, connection, watch)
        for suffix in ("", ".sqlite-shm", ".sqlite-wal", ".sqlite"):
            with contextlib.suppress(FileNotFoundError):
                (directory.path / f"{directory.segments.name}{suffix}").replace(
                    directory.path / f"{OLD_JOURNAL}{suffix}"
                )
        files.sync_directory(directory.path)
    return report


def _copy(directory: DataDirectory, source: LocalReader, connection: Connection, watch: Watch) -> Report:
    ledger = create_ledger(connection, source.format)
    if not ledger:
        raise StoreError(f"{connection.place} already holds a ledger. Move this one into an empty database")
    checkpoint = load_checked(directory.checkpoint, source)
    start = checkpoint.sequence
    blocks = itertools.chain(source.kept_blocks(start), watch(blocks_to_end(source, start), source.last - start))
    copy_in(connection, blocks, source.horizon(), directory.checkpoint)

    copy = PostgresJournal(connection)
    copy.find_end()
    auditor = Auditor(copy, checkpoint)
    for block in watch(copy.blocks(start), source.last - start):
        auditor.add(block)
    report = auditor.finish()
    if auditor.state.node:
        raise StoreError(f"{directory.path} is a sidecar's data directory. Only an authority's can be moved")
    if report.faults:
        raise StoreError(f"nothing was moved, because the records fail their audit: {report.faults[0]}")
    write_location(directory, Location(ledger, without_secrets(connection.url)))
    return report
