"""Costs receipts again at another price version. It changes only history, and doing it twice changes nothing more."""

from collections.abc import Iterator

from duckdb import DuckDBPyConnection as Cursor

from quotad.constants import PICOS_PER_POINT
from quotad.history.columns import Rows
from quotad.history.conditions import Where
from quotad.history.schema import TOKEN_COLUMNS
from quotad.pricing.book import Book
from quotad.pricing.costs import cost_of
from quotad.v1.cost_pb2 import Recosting
from quotad.v1.usage_pb2 import Usage

WINDOW_RECORDS = 250_000
FETCHED_ROWS = 10_000
_COLUMNS = ("sequence", "cost_version", "cost_quota", "cost_picos")


def covered_by(recosting: Recosting) -> Where:
    where = Where("channel = ? AND price_version > 0", (recosting.channel,)).during(recosting)
    return where.also("model = ?", recosting.model) if recosting.model else where


def recost(cursor: Cursor, recosting: Recosting, book: Book, within: range) -> None:
    """A window at a time, so that outside a transaction its memory is bounded."""
    for costs in new_costs(cursor, recosting, book, within):
        rows = Rows(dict.fromkeys(_COLUMNS, "BIGINT"))
        for sequence, picos in costs.items():
            rows.add(sequence, 0 if picos is None else book.version, *divmod(picos or 0, PICOS_PER_POINT))
        cursor.register("costs", rows.take())
        changes = ", ".join(f"{column} = costs.{column}" for column in _COLUMNS[1:])
        cursor.execute(
            f"UPDATE receipts SET {changes} FROM costs "
            "WHERE receipts.sequence = costs.sequence AND receipts.sequence BETWEEN ? AND ?",
            [min(costs), max(costs)],
        )


def new_costs(cursor: Cursor, recosting: Recosting, book: Book, within: range) -> Iterator[dict[int, int | None]]:
    """For each window that has any: the receipts' costs in picos, by sequence number. None is unknown."""
    columns = ", ".join(["sequence", "model", "time_ms - age_ms", "other_usage", *TOKEN_COLUMNS])
    covered, channel = covered_by(recosting), recosting.channel
    for start in within[::WINDOW_RECORDS]:
        window = covered.also("sequence >= ? AND sequence < ?", start, min(start + WINDOW_RECORDS, within.stop))
        found = cursor.execute(f"SELECT {columns} FROM receipts WHERE {window.sql}", window.parameters)
        costs: dict[int, int | None] = {}
        while rows := found.fetchmany(FETCHED_ROWS):
            for sequence, model, time_ms, other_usage, *counts in rows:
                tokens = Usage(**{name: count for name, count in zip(TOKEN_COLUMNS, counts, strict=True) if count})
                costs[sequence] = cost_of(book, channel, model, other_usage + tokens.SerializeToString(), time_ms)
        if costs:
            yield costs
