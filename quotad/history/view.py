"""What every query works with: one unchanging state of history, as one caller may see it."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

from google.protobuf.timestamp_pb2 import Timestamp

from quotad.constants import LAST_SECOND, MAX_NAME_BYTES
from quotad.history.database import Cursor, Database
from quotad.paging import read_page
from quotad.refusals import Refused, invalid
from quotad.v1.history_pb2 import ChargeFilter, GetStatementRequest, HistoryStatus

MAX_TAGS = 32
MAX_INT64 = 2**63 - 1
END_OF_TIME_MS = (LAST_SECOND + 1) * 1000
TAG_VALUE = "tag_values[list_position(tag_keys, ?)]"
# The numbers of an account and of those beneath it, as far down as a condition on `child` holds.
_FAMILY = """
    WITH RECURSIVE family(number) AS (
        SELECT ?::BIGINT UNION ALL
        SELECT child.number FROM accounts child JOIN family ON child.parent = family.number WHERE {}
    ) FROM family
"""
SUBTREE = _FAMILY.format("true")
SPENDERS = _FAMILY.format("NOT child.has_wallet")


class Account(NamedTuple):
    number: int
    parent: int
    has_wallet: int
    test: int
    name: str


@dataclass(frozen=True)
class Where:
    """A condition on rows, with its parameters. Nothing that a caller wrote is ever part of the SQL."""

    sql: str = "true"
    parameters: tuple[object, ...] = field(default=())

    def also(self, sql: str, *parameters: object) -> Self:
        return type(self)(f"{self.sql} AND {sql}", self.parameters + parameters)


@dataclass(frozen=True)
class View:
    database: Database
    cursor: Cursor
    scope: str
    """The account whose subtree the caller may see. Empty for everything."""
    status: HistoryStatus

    def rows(self, sql: str, parameters: Sequence[object] = ()) -> list[tuple[Any, ...]]:
        return self.cursor.execute(sql, parameters).fetchall()

    def account(self, name: str) -> Account:
        """An account outside the scope is as unknown as one that does not exist."""
        found = self.rows("FROM accounts WHERE name = ?", [check_size("an account's name", name)])
        level = found
        while level and self.scope and Account(*level[0]).name != self.scope:
            level = self.rows("FROM accounts WHERE number = ?", [Account(*level[0]).parent])
        if level:
            return Account(*found[0])
        if self.status.lag_records:
            raise self.behind(f'account "{name}"')
        raise Refused("UNKNOWN_ACCOUNT", f'unknown account "{name}"')

    def behind(self, sought: str) -> Refused:
        lag = self.status.lag_records
        return Refused("HISTORY_UNAVAILABLE", f"history has no {sought} so far, and is {lag:,} records behind")

    def names(self, numbers: Sequence[int]) -> dict[int, str]:
        where = among("number", numbers)
        return dict(self.rows(f"SELECT number, name FROM accounts WHERE {where.sql}", where.parameters))

    def matching(self, chosen: ChargeFilter) -> Where:
        """The condition on `receipts` for a filter, within the scope."""
        where = self._on_accounts(chosen)
        for column, name in (("model", "model"), ("group_name", "group"), ("node", "node")):
            if value := getattr(chosen, name):
                where = where.also(f"{column} = ?", check_size(name, value))
        if len(chosen.tags) > MAX_TAGS:
            raise invalid(f"the filter has {len(chosen.tags)} tags, and {MAX_TAGS} at most")
        for key, value in sorted(chosen.tags.items()):
            where = where.also(f"{TAG_VALUE} = ?", check_size("a tag's key", key), check_size("a tag's value", value))
        if chosen.marked:
            where = where.also("marks != 0")
        period = period_ms(chosen)
        return where if period == (0, END_OF_TIME_MS) else where.also("time_ms >= ? AND time_ms < ?", *period)

    def _on_accounts(self, chosen: ChargeFilter) -> Where:
        where, top = Where(), None
        if chosen.account:
            where = where.also("account = ?", self.account(chosen.account).number)
        if chosen.under or (self.scope and not chosen.account):
            top = self.account(chosen.under or self.scope)
            where = where.also(f"account IN ({SUBTREE})", top.number)
        if chosen.include_test or chosen.account or (top and top.test):
            return where
        if self.rows("FROM accounts WHERE test = 1 LIMIT 1"):
            return where.also("account NOT IN (SELECT number FROM accounts WHERE test = 1)")
        return where

    def pinned_page(self, page_size: int, page_token: str) -> tuple[int, int, int]:
        """A page's size, how many rows come before it, and the last record that all the pages cover."""
        offset, _, through = page_token.partition("-")
        size, skipped = read_page(page_size, offset)
        last = read_page(0, through)[1] if page_token else self.status.sequence
        if page_token and not 0 < last <= self.status.sequence:
            raise invalid("page_token is not one that a previous page gave, or history is being rebuilt")
        return size, skipped, last


def among(column: str, numbers: Sequence[int]) -> Where:
    """The bounds let DuckDB skip most of the table."""
    listed = ", ".join(f"{number:d}" for number in sorted(set(numbers))) or "NULL"
    return Where(f"{column} BETWEEN {min(numbers, default=0):d} AND {max(numbers, default=0):d}").also(
        f"{column} IN ({listed})"
    )


def check_size(what: str, text: str) -> str:
    if len(text.encode()) > MAX_NAME_BYTES:
        raise invalid(f"{what} is longer than {MAX_NAME_BYTES} bytes")
    return text


def period_ms(request: ChargeFilter | GetStatementRequest) -> tuple[int, int]:
    start = _time_ms("start_time", request.start_time)
    end = _time_ms("end_time", request.end_time) if request.HasField("end_time") else END_OF_TIME_MS
    if end <= start:
        raise invalid("the period must end after it starts")
    return start, end


def _time_ms(name: str, time: Timestamp) -> int:
    """Rounded up, since records are timed in whole milliseconds."""
    if not (0 <= time.seconds <= LAST_SECOND and 0 <= time.nanos < 10**9):
        raise invalid(f"{name} must be between the years 1970 and 9998")
    return time.seconds * 1000 - time.nanos // -1_000_000


def fitting(quota: int) -> int:
    if abs(quota) > MAX_INT64:
        raise Refused("AMOUNT_OVERFLOW", f"a total of {quota} does not fit in 64 bits. Ask for a shorter period")
    return quota
