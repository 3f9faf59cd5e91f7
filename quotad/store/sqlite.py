"""Writes the journal in SQLite: one row, and one sync, for each block of records."""

import contextlib
import os
import sqlite3
from collections.abc import Iterable, Sequence
from pathlib import Path

from quotad.ledger.records.block import Block
from quotad.store import files
from quotad.store.errors import StoreError
from quotad.store.formats import FORMATS
from quotad.store.journal import Horizon
from quotad.store.position import PositionWriter, read_position
from quotad.store.rows import new_compressor, row_of
from quotad.store.sqlite_reader import PAGE_BYTES, SqliteReader, naming

__all__ = ["SqliteJournal", "SqliteReader", "create_journal"]

WAL_PAGES = 1000  # How many are written between copies of the write-ahead log into the database.
WAL_LIMIT_BYTES = 16 << 20  # What the log shrinks back to after one huge block.
TRIM_ROWS = 2000
TRIM_BYTES = 1 << 20

_SCHEMA = f"""
    PRAGMA page_size = {PAGE_BYTES};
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


class SqliteJournal(SqliteReader):
    """It stays read-only until the first write, so that a directory that is refused is left as it was found."""

    def __init__(self, path: Path) -> None:
        with naming(path):
            if not path.exists() and not read_position(path.with_suffix(".position")):
                create_journal(path)
        super().__init__(path)
        self._compressor = new_compressor()
        self._position: PositionWriter | None = None
        self._logged_pages = 0
        self._trimmed_to = 0

    def append(self, block: Block) -> None:
        position = self._position or self._begin_writing()
        row = row_of(block, self._compressor)
        try:
            if block.first != self.last + 1:
                raise sqlite3.IntegrityError(f"the journal ends at record {self.last}")
            self._database.execute(_INSERT, row)
            position.note(block.last)
            self._count_pages(2 + len(row[-1]) // PAGE_BYTES)
        except (sqlite3.Error, OSError) as error:
            raise StoreError(f"{self.path}: cannot write records {block.first} to {block.last}: {error}") from error
        self.last = block.last

    def trim(self, through: int, keep: Sequence[int]) -> bool:
        self._position or self._begin_writing()
        with naming(self.path):
            if through > self.horizon().through:
                self._database.execute("UPDATE horizon SET through = ?, last_alert = ?", self.horizon_at(through))
                self._trimmed_to = 0
            start, end = self._trimmed_to, self._end_of_slice(through)
            if end == start:
                return False
            spared = {self.block_holding(sequence).last for sequence in keep if start < sequence <= end}
            self._database.execute(
                f"DELETE FROM journal WHERE last > ? AND last <= ? AND last NOT IN ({','.join(map(str, spared))})",
                (start, end),
            )
            self._trimmed_to = end
            self._count_pages(16)
        return True

    def set_format(self, format: int) -> None:
        self._position or self._begin_writing()
        with naming(self.path):
            self._database.execute(f"PRAGMA user_version = {format}")

    def reusable_bytes(self) -> int:
        return self._number("PRAGMA freelist_count") * PAGE_BYTES

    def shrink(self) -> None:
        """Gives the reusable space back to the file system, if there is room for the copies that this takes."""
        self._position or self._begin_writing()
        with naming(self.path):
            live_bytes = self._number("PRAGMA page_count") * PAGE_BYTES - self.reusable_bytes()
            if self.reusable_bytes() and files.free_bytes(self.path) > 3 * live_bytes:
                self._database.execute("VACUUM")
                self._database.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchall()

    def close(self) -> None:
        if self._position:
            self._position.close()
        super().close()

    def _begin_writing(self) -> PositionWriter:
        self._database.close()
        log = self.path.with_name(self.path.name + "-wal")
        with naming(self.path):
            # After a kill or a failed sync, the last row may be visible and yet not on disk. Copying it into the
            # database is not enough: until the log is reused, a power cut would lay its older pages over the copy.
            if log.exists():
                files.rewrite(log)
            self._database = sqlite3.connect(self.path, isolation_level=None)
            self._database.executescript(f"""
                PRAGMA journal_mode = WAL;
                PRAGMA synchronous = FULL;
                PRAGMA fullfsync = ON;
                PRAGMA secure_delete = OFF;
                PRAGMA wal_autocheckpoint = 0;
                PRAGMA journal_size_limit = {WAL_LIMIT_BYTES};
                PRAGMA wal_checkpoint(PASSIVE);
            """)
            if self.format != FORMATS[-1]:
                self._database.execute(f"PRAGMA user_version = {FORMATS[-1]}")
            self._position = PositionWriter(self.position_path, self.last)
        return self._position

    def _count_pages(self, pages: int) -> None:
        """SQLite's automatic checkpoint would hide a failed write or sync, so this makes them itself."""
        self._logged_pages += pages
        if self._logged_pages >= WAL_PAGES:
            _, logged, copied = self._database.execute("PRAGMA wal_checkpoint(PASSIVE)").fetchall()[0]
            reader_was_in_the_way = copied < logged
            self._logged_pages = WAL_PAGES * 7 // 8 if reader_was_in_the_way else 0

    def _end_of_slice(self, through: int) -> int:
        end, size = self._trimmed_to, 0
        query = "SELECT last, length(records) FROM journal WHERE last > ? AND last < ? ORDER BY last LIMIT ?"
        with contextlib.closing(self._database.execute(query, (end, through, TRIM_ROWS))) as rows:
            for last, length in rows:
                end, size = last, size + length
                if size >= TRIM_BYTES:
                    break
        return end


def create_journal(path: Path, blocks: Iterable[Block] = (), horizon: Horizon | None = None) -> None:
    """Under another name at first, so that a crash cannot leave half of one."""
    compressor = new_compressor()
    with naming(path), files.partial_beside(path) as partial:
        os.close(files.create(partial))
        with contextlib.closing(sqlite3.connect(partial, isolation_level=None)) as database:
            database.executescript(_SCHEMA)
            database.execute("BEGIN")
            database.execute("INSERT INTO horizon VALUES (?, ?)", horizon or Horizon())
            database.executemany(_INSERT, (row_of(block, compressor) for block in blocks))
            database.execute("COMMIT")
            database.execute("PRAGMA journal_mode = WAL")
        files.publish(partial, path)
