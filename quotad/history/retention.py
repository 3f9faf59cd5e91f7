"""Forgets the receipts that are past the retention period, and keeps what statements need of them."""

import contextlib

import duckdb

from quotad.clock import now_ms
from quotad.history.database import Database

QUARTER_HOUR_MS = 15 * 60 * 1000  # In every time zone, each day and month starts on one.
# A total adds up a million charges of under 10^12 at most, and so fits in 64 bits.
_TOO_LARGE_TO_ADD = "sequence // 1000000, CASE WHEN quota >= 1e12 THEN sequence END"
EVERY_CHARGE = """(
    SELECT sequence, time_ms, account, model, label, 1 AS charges, quota FROM receipts
    UNION ALL SELECT sequence, time_ms, account, model, label, charges, quota FROM charge_totals
)"""
"""A table of the charges that history has receipts of, and of those that it has forgotten."""


def forget_receipts(database: Database, before_ms: int) -> None:
    """It stops at the first that is not so old, since a wrong clock may have dated later ones too early."""
    with database.cursor() as cursor:
        cursor.begin()
        [(end,)] = cursor.execute(
            "SELECT min(sequence) FROM receipts WHERE time_ms BETWEEN ? AND ?", [before_ms, now_ms()]
        ).fetchall()
        expired, parameters = "FROM receipts WHERE time_ms < ? AND sequence < ?", [before_ms, end or 2**62]
        cursor.execute(
            f"""INSERT INTO charge_totals
            SELECT max(sequence), min(time_ms), account, model, label, count(*), sum(quota) {expired}
            GROUP BY time_ms // {QUARTER_HOUR_MS}, account, model, label, {_TOO_LARGE_TO_ADD} ORDER BY 1""",
            parameters,
        )
        [(count,)] = cursor.execute(f"DELETE {expired}", parameters).fetchall()
        cursor.commit()
        if count:
            with contextlib.suppress(duckdb.TransactionException):  # A query is in the way, so it happens later.
                cursor.execute("CHECKPOINT")
