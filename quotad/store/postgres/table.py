"""Rewrites the journal's old rows, on a connection of its own beside the authorities."""

import contextlib
import time
from collections.abc import Iterable, Iterator

from quotad.store.postgres.connection import Connection
from quotad.store.postgres.journal import PostgresJournal
from quotad.store.postgres.moving import insert_rows
from quotad.store.rows import Row

POLL_S = 0.01
_REWRITING_LOCK = "SELECT FROM pg_advisory_xact_lock('quotad_journal'::regclass::oid::bigint)"
_WRITERS = """
    SELECT virtualtransaction FROM pg_locks WHERE relation = 'quotad_journal'::regclass AND mode = 'RowExclusiveLock'
    AND database = (SELECT oid FROM pg_database WHERE datname = current_database())
"""


class PostgresTable(PostgresJournal):
    """It ends before the last row that it finds, which appends are checked against and which must stay as it is."""

    def __init__(self, connection: Connection) -> None:
        super().__init__(connection)
        [(self.last,)] = connection.run("SELECT coalesce(max(first), 1) - 1 FROM quotad_journal")
        # A stalled append of a former leader fails only because the row that beat it still has the same key.
        writers = set(connection.run(_WRITERS))
        while writers:
            time.sleep(POLL_S)
            writers &= set(connection.run(_WRITERS))

    @contextlib.contextmanager
    def transaction(self) -> Iterator[None]:
        with self.connection.transaction():
            self.connection.run_script(f"SET LOCAL lock_timeout = '30s'; {_REWRITING_LOCK}")
            yield

    def replace(self, first: int, last: int, rows: Iterable[Row]) -> None:
        self.connection.run("DELETE FROM quotad_journal WHERE first BETWEEN $1 AND $2", first, last)
        insert_rows(self.connection, rows)

    def raise_horizon(self, through: int) -> None:
        self.connection.run("UPDATE quotad_ledger SET archived_through = $1 WHERE archived_through < $1", through)
