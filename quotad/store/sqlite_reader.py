"""Reads the SQLite journal and changes nothing, so it can run beside the daemon."""

import contextlib
import sqlite3
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from quotad.ledger.groups import Group
from quotad.store import compression
from quotad.store.errors import Archived, StoreError
from quotad.store.journal import Horizon, checksum_of
from quotad.store.position import read_position

FORMAT_VERSION = 1
PAGE_BYTES = 4096
ROWS_PER_READ = 64  # Short reads, so that a reader never keeps the write-ahead log from being reused.

_SELECT = "SELECT first, last, has_alerts, compressed, CAST(records AS BLOB), checksum FROM journal"


class SqliteReader:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.position_path = path.with_suffix(".position")
        with naming(path):
            self.synced = read_position(self.position_path)
            if not path.exists():
                raise StoreError(f"{path} is missing")
            if path.stat().st_size < PAGE_BYTES:  # SQLite would take it for new, and delete the write-ahead log.
                raise StoreError(f"{path} is cut short at byte {path.stat().st_size}")
            self._database = sqlite3.connect(f"{path.absolute().as_uri()}?mode=ro", uri=True, isolation_level=None)
        try:
            self.last = self._check_end()
        except StoreError:
            self._database.close()
            raise

    def _check_end(self) -> int:
        version = self._number("PRAGMA user_version")
        if version != FORMAT_VERSION:
            raise StoreError(f"{self.path} is of format {version}, and this quotad reads format {FORMAT_VERSION}")
        last = self._number("SELECT max(last) FROM journal")
        if last < self.synced:
            raise StoreError(
                f"{self.path} ends at record {last}, but records up to {self.synced} were answered: "
                "it or its write-ahead log is damaged, or was replaced by an older copy"
            )
        return last

    def groups(self, after: int) -> Iterator[Group]:
        while groups := self._select("WHERE last > ? ORDER BY last LIMIT ?", after, ROWS_PER_READ):
            for group in groups:
                if group.first != after + 1:
                    raise self._lacking(after + 1)
                after = group.last
                yield group
        if after < self.last:
            raise StoreError(f"{self.path} is damaged after record {after}")

    def alert_groups(self, after: int, limit: int) -> list[Group]:
        horizon = self.horizon()
        if 0 < after < horizon.last_alert:
            raise Archived(f"the alerts and admin changes up to record {horizon.last_alert} have been archived")
        return self._select("WHERE has_alerts AND last > ? ORDER BY last LIMIT ?", max(after, horizon.through), limit)

    def group_holding(self, sequence: int) -> Group:
        groups = self._select("WHERE last >= ? ORDER BY last LIMIT 1", sequence)
        if not groups or groups[0].first > sequence:
            raise self._lacking(sequence)
        return groups[0]

    def horizon(self) -> Horizon:
        return Horizon(self._number("SELECT through FROM horizon"), self._number("SELECT last_alert FROM horizon"))

    def horizon_at(self, through: int) -> Horizon:
        # In this order, because trimming notes the horizon before it deletes.
        present = self._number("SELECT max(last) FROM journal WHERE has_alerts AND last <= ?", through)
        return Horizon(through, max(present, self.horizon().last_alert))

    def close(self) -> None:
        self._database.close()

    def _lacking(self, sequence: int) -> StoreError:
        if sequence <= (through := self.horizon().through):
            return Archived(f"{self.path} lacks record {sequence}: records up to {through} have been archived")
        return StoreError(f"{self.path} lacks record {sequence}")

    def _number(self, query: str, *parameters: int) -> int:
        with naming(self.path):
            rows = self._database.execute(query, parameters).fetchall()
        number = rows[0][0] or 0 if len(rows) == 1 else None
        if not isinstance(number, int):
            raise StoreError(f"{self.path} is damaged: it has no answer to {query!r}")
        return number

    def _select(self, condition: str, *parameters: int) -> list[Group]:
        with naming(self.path):
            rows = self._database.execute(f"{_SELECT} {condition}", parameters).fetchall()
        return [self._checked(row) for row in rows]

    def _checked(self, row: tuple[Any, ...]) -> Group:
        first, last, has_alerts, compressed, records, checksum = row
        if isinstance(first, int) and isinstance(last, int) and isinstance(records, bytes):
            with contextlib.suppress(compression.ZstdError):
                group = Group(first, last, bool(has_alerts), compression.decompress(records) if compressed else records)
                if checksum_of(group) == checksum:
                    return group
        raise StoreError(f"{self.path} is damaged in the group that ends at record {last}")


@contextlib.contextmanager
def naming(path: Path) -> Iterator[None]:
    try:
        yield
    except (sqlite3.Error, OSError, UnicodeError) as error:
        raise StoreError(f"{path}: {error}") from error
