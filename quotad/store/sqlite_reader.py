"""Reads the SQLite database that holds a directory's compacted records."""

import contextlib
import sqlite3
from collections.abc import Iterator
from pathlib import Path

from quotad.store.errors import StoreError
from quotad.store.formats import check_journal_format
from quotad.store.journal import Horizon
from quotad.store.rows import RowReader, Rows

PAGE_BYTES = 4096
ROWS_PER_READ = 64  # Short reads, so that a reader never keeps the write-ahead log from being reused.

_SELECT = "SELECT last, first, has_alerts, checksum, compressed, CAST(records AS BLOB) FROM journal"


class SqliteReader(RowReader):
    def __init__(self, path: Path) -> None:
        self.path, self.place = path, str(path)
        with naming(path):
            if not path.exists():
                raise StoreError(f"{path} is missing")
            if path.stat().st_size < PAGE_BYTES:  # SQLite would take it for new, and delete the write-ahead log.
                raise StoreError(f"{path} is cut short at byte {path.stat().st_size}")
            uri = f"{path.absolute().as_uri()}?mode=ro"
            self._database = sqlite3.connect(uri, uri=True, isolation_level=None, check_same_thread=False)
        try:
            self.format = self._number("PRAGMA user_version")
            check_journal_format(path, self.format)
            self.last = self.synced = self._number("SELECT max(last) FROM journal")
        except StoreError:
            self._database.close()
            raise

    def horizon(self) -> Horizon:
        return Horizon(self._number("SELECT through FROM horizon"), self._number("SELECT last_alert FROM horizon"))

    def close(self) -> None:
        self._database.close()

    def rows_after(self, after: int) -> Rows:
        return self._rows(f"{_SELECT} WHERE last > ? ORDER BY last LIMIT ?", after, ROWS_PER_READ)

    def _alert_rows(self, after: int, limit: int) -> Rows:
        return self._rows(f"{_SELECT} WHERE has_alerts AND last > ? ORDER BY last LIMIT ?", after, limit)

    def rows_at(self, sequence: int) -> Rows:
        return self._rows(f"{_SELECT} WHERE last >= ? ORDER BY last LIMIT 1", sequence)

    def _number(self, query: str, *parameters: int) -> int:
        rows = self._rows(query, *parameters)
        number = rows[0][0] or 0 if len(rows) == 1 else None
        if not isinstance(number, int):
            raise StoreError(f"{self.path} is damaged: it has no answer to {query!r}")
        return number

    def _rows(self, query: str, *parameters: int) -> Rows:
        with naming(self.path):
            return self._database.execute(query, parameters).fetchall()


@contextlib.contextmanager
def naming(path: Path) -> Iterator[None]:
    try:
        yield
    except (sqlite3.Error, OSError, UnicodeError) as error:
        raise StoreError(f"{path}: {error}") from error
