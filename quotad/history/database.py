"""History's DuckDB file. Each batch is stored in one transaction with its place in the journal."""

from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import duckdb

from quotad.history.batch import Batch
from quotad.history.ids import Ids
from quotad.history.recosting import recost
from quotad.history.schema import FORMATS, TABLES
from quotad.pricing.book import Book
from quotad.store.snapshots import Anchor
from quotad.v1.cost_pb2 import Recosting

Cursor = duckdb.DuckDBPyConnection
BOOKS_IN_MEMORY = 16
_LATEST_REPORTS = "SELECT node, start, max(through) FROM node_starts GROUP BY ALL"


class Progress(NamedTuple):
    anchor: Anchor
    time_ms: int


class UnusableHistory(Exception):
    """The file cannot be carried on from, and must be rebuilt."""


class Database:
    def __init__(self, path: Path, memory_mb: int) -> None:
        config: dict[str, Any] = {
            "memory_limit": f"{memory_mb}MiB",
            "max_temp_directory_size": f"{8 * memory_mb}MiB",
            "threads": 2,
            "storage_compatibility_version": "latest",
            "autoinstall_known_extensions": False,
            "autoload_known_extensions": False,
            "python_enable_replacements": False,
        }
        try:
            self._connection = duckdb.connect(path, config=config)
            self._connection.execute("SET enable_external_access = false; SET enable_progress_bar = false")
        except duckdb.Error as error:
            raise UnusableHistory(str(error)) from error
        self.book = lru_cache(BOOKS_IN_MEMORY)(self._read_book)
        try:
            self._create_tables()
            self.progress = read_progress(self._connection)
            self._add_columns()
            self.account_count: int = self._connection.execute("SELECT count(*) FROM accounts").fetchall()[0][0]
            self.ids = self._read_ids()
        except (duckdb.Error, UnusableHistory) as error:
            self.close()
            raise UnusableHistory(str(error)) from error

    @property
    def sequence(self) -> int:
        """The last record taken in."""
        return self.progress.anchor.sequence

    def cursor(self) -> Cursor:
        """For one thread at a time."""
        return self._connection.cursor()

    def new_batch(self) -> Batch:
        with self.cursor() as cursor:
            return Batch(self.book, dict(cursor.execute("SELECT number, encode(name) FROM nodes").fetchall()))

    def store(self, batch: Batch, anchor: Anchor) -> None:
        progress = Progress(anchor, batch.time_ms)
        for (node, start), through in batch.reported.items():
            batch.tables["node_starts"].add(node, start, through)
        with self.cursor() as cursor:
            # The earlier receipts may be too many for one transaction. After a crash they are costed again.
            _recost(cursor, batch, 0, self.sequence)
            cursor.begin()
            for table, rows in batch.tables.items():
                if len(rows):
                    cursor.register("batch", rows.take())
                    cursor.execute(f"INSERT INTO {table} FROM batch")
            _recost(cursor, batch, self.sequence, anchor.sequence)
            if batch.reported:
                cursor.execute(f"DELETE FROM node_starts WHERE (node, start, through) NOT IN ({_LATEST_REPORTS})")
            if len(batch.tables["starts"]):
                self.ids = self._read_ids(cursor)  # Before any reader can see a receipt of the new start.
            cursor.execute("UPDATE progress SET sequence = ?, checksum = ?, time_ms = ?", [*anchor, batch.time_ms])
            cursor.commit()
        self.account_count += len(batch.tables["accounts"])
        self.progress = progress

    def close(self) -> None:
        self._connection.close()

    def _create_tables(self) -> None:
        present = {name for (name,) in self._connection.execute("SHOW TABLES").fetchall()}
        self._connection.begin()
        for table, columns in TABLES.items():
            declared = ", ".join(f"{name} {kind} NOT NULL" for name, kind in columns.items())
            if table not in present:
                self._connection.execute(f"CREATE TABLE {table} ({declared})")
        if not present:
            self._connection.execute("INSERT INTO progress VALUES (?, 0, 0, 0)", [FORMATS[-1]])
        self._connection.commit()

    def _add_columns(self) -> None:
        """A rebuild would lose the receipts whose archives are not at hand."""
        present = set(self._connection.execute("SELECT table_name, column_name FROM duckdb_columns").fetchall())
        for table, columns in TABLES.items():
            for name, kind in columns.items():
                if (table, name) not in present:
                    empty = "0" if kind == "BIGINT" else "''"
                    self._connection.execute(f"ALTER TABLE {table} ADD COLUMN {name} {kind} DEFAULT {empty}")
        self._connection.execute("UPDATE progress SET format = $1 WHERE format < $1", [FORMATS[-1]])

    def _read_ids(self, cursor: Cursor | None = None) -> Ids:
        return Ids((cursor or self._connection).execute("FROM starts ORDER BY sequence").fetchall())

    def _read_book(self, version: int) -> Book:
        with self.cursor() as cursor:
            [(document,)] = cursor.execute("SELECT document FROM books WHERE version = ?", [version]).fetchall()
        return Book(document, version)


def _recost(cursor: Cursor, batch: Batch, after: int, through: int) -> None:
    for sequence, encoded in batch.recostings:
        recosting = Recosting.FromString(encoded)
        recost(cursor, recosting, batch.book_at(recosting.price_version), range(after + 1, min(sequence, through + 1)))


def read_progress(cursor: Cursor) -> Progress:
    [(version, sequence, checksum, time_ms)] = cursor.execute("FROM progress").fetchall()
    if version not in FORMATS:
        raise UnusableHistory(f"it is of format {version}, and this quotad reads up to format {FORMATS[-1]}")
    return Progress(Anchor(sequence, checksum), time_ms)
