"""A row of another program's table. It may hold secrets, so no error quotes a value."""

import re
from collections.abc import Callable, Iterable
from typing import Any, TypeVar

from quotad.importers.accounts import BulkError, cells

Value = TypeVar("Value")

_NULLS = ("", "NULL", "null", "\\N")


class Fields:
    def __init__(self, place: str, row: dict[str, Any]) -> None:
        self.place, self.row = place, row

    def has(self, column: str) -> bool:
        return self.row.get(column, "") not in _NULLS

    def optional(self, column: str, read: Callable[[Any], Value], default: Value) -> Value:
        return self.required(column, read) if self.has(column) else default

    def required(self, column: str, read: Callable[[Any], Value]) -> Value:
        if (value := self.row.get(column, "")) == "":
            raise BulkError(f"{self.place}: it has no {column}")
        try:
            return read(value)
        except ValueError as error:
            raise BulkError(f"{self.place}: {column} {error}") from None

    def stated(self, rules: dict[str, str]) -> tuple[str, ...]:
        """Of `rules` by column, those for which the row has a column."""
        return tuple(rule for column, rule in rules.items() if column in self.row)

    def is_deleted(self) -> bool:
        return self.optional("deleted_at", _is_a_time, False)

    def is_totals(self, id_column: str) -> bool:
        """A spreadsheet's label stands in the id's place, or beside an id that is missing."""
        if self.has(id_column):
            return cells.is_total_label(self.row[id_column])
        return any(map(cells.is_total_label, self.row.values()))


def columns_of(rows: Iterable[Fields]) -> set[str]:
    return set().union(*(fields.row for fields in rows)) - {""}


def _is_a_time(value: Any) -> bool:
    """Anything else is refused, since reading a database's odd null as a time would drop the account."""
    if isinstance(value, dict) and "Valid" in value:
        return cells.flag(value["Valid"])
    if not re.search("[0-9]", cells.text(value)):
        raise ValueError("is neither empty nor a time")
    return not re.fullmatch(r"[^1-9]*|0001-01-01.*", cells.text(value))
