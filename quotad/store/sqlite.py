"""The journal in SQLite: one row, and one sync, for each group of records."""

import contextlib
import os
import sqlite3
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from quotad.ledger.groups import Group
from quotad.store import files
from quotad.store.errors import StoreError
from quotad.store.journal import checksum_of
from quotad.store.position import PositionWriter, read_position

FORMAT_VERSION = 1
ROWS_PER_READ = 64  # Short reads, so that a reader never keeps the write-ahead log from being reused.

_SCHEMA = f"""
    BEGIN;
    CREATE TABLE journal (
        last INTEGER PRIMARY KEY,
        first INTEGER NOT NULL,
        has_alerts INTEGER NOT NULL,
        checksum INTEGER NOT NULL,
        records BLOB NOT NULL
    );
    CREATE INDEX journal_alerts ON journal (last) WHERE has_alerts;
    PRAGMA user_version = {FORMAT_VERSION};
    COMMIT;
"""
_SELECT = "SELECT first, last, has_alerts, CAST(records AS BLOB), checksum FROM journal"


class SqliteReader:
    """Reads a journal and changes nothing, so it can run beside the daemon."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.position_path = path.with_suffix(".position")
        with self._naming():
            self._synced = read_position(self.position_path)
            if not path.exists():
                raise StoreError(f"{path} is missing")
            self._database = sqlite3.connect(f"{path.absolute().as_uri()}?mode=ro", uri=True, isolation_level=None)
        try:
            self.last = self._check_end()
        except StoreError:
            self._database.close()
            raise

    def _check_end(self) -> int:
        with self._naming():
            version = self._database.execute("PRAGMA user_version").fetchone()[0]
            if version != FORMAT_VERSION:
                raise StoreError(f"{self.path} is of format {version}, and this quotad reads format {FORMAT_VERSION}")
            last: int = self._database.execute("SELECT coalesce(max(last), 0) FROM journal").fetchone()[0]
        if last < self._synced:
            raise StoreError(
                f"{self.path} ends at record {last}, but records up to {self._synced} were answered: "
                "it or its write-ahead log is damaged, or was replaced by an older copy"
            )
        return last

    def groups(self, after: int) -> Iterator[Group]:
        while groups := self._select("WHERE last > ? ORDER BY last LIMIT ?", after, ROWS_PER_READ):
            for group in groups:
                if group.first != after + 1:
                    raise StoreError(f"{self.path} goes from record {after} to {group.first}")
                after = group.last
                yield group
        if after < self.last:
            raise StoreError(f"{self.path} is damaged after record {after}")

    def alert_groups(self, after: int, limit: int) -> list[Group]:
        return self._select("WHERE has_alerts AND last > ? ORDER BY last LIMIT ?", after, limit)

    def group_holding(self, sequence: int) -> Group:
        groups = self._select("WHERE last >= ? ORDER BY last LIMIT 1", sequence)
        if not groups or groups[0].first > sequence:
            raise StoreError(f"{self.path} lacks record {sequence}")
        return groups[0]

    def close(self) -> None:
        self._database.close()

    def _select(self, condition: str, *parameters: int) -> list[Group]:
        with self._naming():
            return [self._checked(row) for row in self._database.execute(f"{_SELECT} {condition}", parameters)]

    def _checked(self, row: tuple[Any, ...]) -> Group:
        first, last, has_alerts, records, checksum = row
        group = Group(first, last, bool(has_alerts), records)
        if not (isinstance(first, int) and isinstance(records, bytes) and checksum_of(group) == checksum):
            raise StoreError(f"{self.path} is damaged in the group that ends at record {last}")
        return group

    @contextlib.contextmanager
    def _naming(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, OSError, UnicodeError) as error:
            raise StoreError(f"{self.path}: {error}") from error


class SqliteJournal(SqliteReader):
    def __init__(self, path: Path) -> None:
        """Checks the journal through a read-only connection first, so that a damaged one is left as it was found."""
        self.path = path
        with self._naming():
            if not path.exists() and not read_position(path.with_suffix(".position")):
                _create(path)
        super().__init__(path)
        self._database.close()
        with self._naming():
            self._database = sqlite3.connect(path, isolation_level=None)
            self._database.execute("PRAGMA journal_mode = WAL")
            self._database.execute("PRAGMA synchronous = FULL")
            self._database.execute("PRAGMA fullfsync = ON")
            # After a kill or a failed sync, the last row may be visible and yet not on disk. This syncs it.
            if self._database.execute("PRAGMA wal_checkpoint(FULL)").fetchone()[0]:
                raise StoreError(f"{path} is being held open by another program")
            self._position = PositionWriter(self.position_path, self.last)

    def append(self, group: Group) -> None:
        try:
            self._database.execute(
                "INSERT INTO journal (first, last, has_alerts, records, checksum) VALUES (?, ?, ?, ?, ?)",
                (*group, checksum_of(group)),
            )
            self._position.note(group.last)
        except (sqlite3.Error, OSError) as error:
            raise StoreError(f"{self.path}: cannot write records {group.first} to {group.last}: {error}") from error
        self.last = group.last

    def close(self) -> None:
        self._position.close()
        super().close()


def _create(path: Path) -> None:
    """Under another name, so that a crash cannot leave a journal with no table."""
    partial = path.with_name(path.name + ".partial")
    os.close(files.open_private(partial, os.O_WRONLY | os.O_TRUNC))
    with contextlib.closing(sqlite3.connect(partial, isolation_level=None)) as database:
        database.executescript(_SCHEMA)
        database.execute("PRAGMA journal_mode = WAL")
    files.publish(partial, path)
