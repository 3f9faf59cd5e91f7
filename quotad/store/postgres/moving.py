"""Writes a whole ledger into an empty database."""

from collections.abc import Iterable
from pathlib import Path

from quotad.ledger.records.block import Block
from quotad.store.journal import Horizon
from quotad.store.postgres.checkpoints import store_checkpoint
from quotad.store.postgres.connection import Connection, Parameter
from quotad.store.rows import Row, new_compressor, row_of

ROWS_PER_WRITE = 200
BYTES_PER_WRITE = 4 << 20
_COLUMNS = 6


def copy_in(connection: Connection, blocks: Iterable[Block], horizon: Horizon, checkpoint: Path) -> None:
    """Call it in the transaction that made the tables."""
    compressor = new_compressor()
    insert_rows(connection, (row_of(block, compressor) for block in blocks))
    connection.run("UPDATE quotad_ledger SET archived_through = $1, last_archived_alert = $2", *horizon)
    if checkpoint.exists():
        store_checkpoint(connection, checkpoint, replacing=0)


def insert_rows(connection: Connection, rows: Iterable[Row]) -> None:
    values: list[Parameter] = []
    size = 0
    for row in rows:
        values += row
        size += len(row[-1])
        if len(values) == ROWS_PER_WRITE * _COLUMNS or size >= BYTES_PER_WRITE:
            _insert(connection, values)
            values, size = [], 0
    if values:
        _insert(connection, values)


def _insert(connection: Connection, values: list[Parameter]) -> None:
    starts = range(1, len(values), _COLUMNS)
    rows = (", ".join(f"${number}" for number in range(start, start + _COLUMNS)) for start in starts)
    connection.run(f"INSERT INTO quotad_journal VALUES ({'), ('.join(rows)})", *values)
