"""Writes the SQLite database that holds a directory's compacted records. No call ever waits for this."""

import contextlib
import os
import sqlite3
from collections.abc import Iterable, Iterator
from pathlib import Path

from quotad.ledger.records.block import Block
from quotad.store import files
from quotad.store.formats import FORMATS
from quotad.store.journal import Horizon
from quotad.store.rows import Row, packed_rows
from quotad.store.sqlite_reader import PAGE_BYTES, SqliteReader, naming

WAL_PAGES = 128  # Few, because the journal's syncs queue behind each copy of the write-ahead log.
VACUUM_PAGES = 256

_SCHEMA = f"""
    PRAGMA page_size = {PAGE_BYTES};
    PRAGMA auto_vacuum = INCREMENTAL;
    PRAGMA journal_mode = OFF;
    PRAGMA user_version = {FORMATS[-1]};
    CREATE TABLE journal (
        last INTEGER PRIMARY KEY,
        first INTEGER NOT NULL,
        has_alerts INTEGER NOT NULL,
        checksum INTEGER NOT NULL,
        compressed INTEGER NOT NULL,
        records BLOB NOT NULL
    );
    CREATE INDEX journal_alerts ON journal (last) WHERE has_alerts;
    CREATE TABLE horizon (through INTEGER NOT NULL, last_alert INTEGER NOT NULL);
"""
_INSERT = "INSERT INTO journal VALUES (?, ?, ?, ?, ?, ?)"


class SqliteTable(SqliteReader):
    """Open it only while holding the lock on the folder of segments."""

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self._database.close()
        log = path.with_name(path.name + "-wal")
        with naming(path):
            # After a kill or a failed sync, the last row may be visible and yet not on disk. Copying it into the
            # database is not enough: until the log is reused, a power cut would lay its older pages over the copy.
            if log.exists():
                files.rewrite(log)
            self._database = sqlite3.connect(path, isolation_level=None)
            self._database.executescript(f"""
                PRAGMA journal_mode = WAL;
                PRAGMA synchronous = FULL;
                PRAGMA fullfsync = ON;
                PRAGMA secure_delete = OFF;
                PRAGMA wal_autocheckpoint = {WAL_PAGES};
            """)

    @contextlib.contextmanager
    def transaction(self) -> Iterator[None]:
        with naming(self.path), self._database:
            self._database.execute("BEGIN IMMEDIATE")
            yield

    def replace(self, first: int, last: int, rows: Iterable[Row]) -> None:
        self._database.execute("DELETE FROM journal WHERE last BETWEEN ? AND ?", (first, last))
        self._database.executemany(_INSERT, rows)
        self.last = max(self.last, last)

    def raise_horizon(self, through: int) -> None:
        self._rows("UPDATE horizon SET through = ?1 WHERE through < ?1", through)

    def raise_format(self) -> None:
        self._rows(f"PRAGMA user_version = {FORMATS[-1]}")

    def shrink(self, keep_free_bytes: int) -> None:
        """Gives unused pages back to the file system. A database of format 1 has to be copied for that, once."""
        with naming(self.path):
            unused, pages = self._number("PRAGMA freelist_count"), self._number("PRAGMA page_count")
            if self._number("PRAGMA auto_vacuum"):
                for _ in range(0, unused, VACUUM_PAGES):
                    self._database.executescript(f"PRAGMA incremental_vacuum({VACUUM_PAGES})")
            elif (
                4 * unused > pages and files.free_bytes(self.path) - keep_free_bytes > 2 * (pages - unused) * PAGE_BYTES
            ):
                self._database.executescript("PRAGMA auto_vacuum = INCREMENTAL; VACUUM")
            self._rows("PRAGMA wal_checkpoint(TRUNCATE)")


def create_database(path: Path, blocks: Iterable[Block] = (), horizon: Horizon | None = None) -> None:
    """Under another name at first, so that a crash cannot leave half of one."""
    with naming(path), files.partial_beside(path) as partial:
        os.close(files.create(partial))
        with contextlib.closing(sqlite3.connect(partial, isolation_level=None)) as database:
            database.executescript(_SCHEMA)
            database.execute("BEGIN")
            database.execute("INSERT INTO horizon VALUES (?, ?)", horizon or Horizon())
            database.executemany(_INSERT, packed_rows(blocks))
            database.execute("COMMIT")
            database.execute("PRAGMA journal_mode = WAL")
        files.publish(partial, path)
