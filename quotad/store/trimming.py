"""Deletes the records that the checkpoint stands in for, but those that the ledger or the admin trail still needs."""

from collections.abc import Callable, Iterator

from quotad.ledger.commands.remembering import needs_record
from quotad.ledger.state.state import State
from quotad.store.rows import Table, is_pack, packed_rows
from quotad.store.sparing import spared_in
from quotad.store.store import price_records


def trim(table: Table, through: int, present: State) -> Iterator[None]:
    """A transaction at each step. The block that ends at `through` stays whole, as the checkpoint's anchor.

    It starts from the first row every time, because what was needed last time may be so no longer.
    """
    is_needed, after = _needed_by(present), 0
    while True:
        with table.transaction():
            rows = [row for row in table.rows_after(after) if row[0] < through or (row[1] < through and is_pack(row))]
            if not rows:
                table.raise_horizon(through)
                return
            blocks = list(table.blocks_in(rows))
            kept = [run for old in blocks for run in (spared_in(old, is_needed) if old.last < through else [old])]
            after = blocks[-1].last
            if kept != blocks:
                table.replace(blocks[0].first, after, list(packed_rows(kept)))
            table.raise_horizon(min(after, through))
        yield


def _needed_by(state: State) -> Callable[[int], bool]:
    prices = set(price_records(state).values())
    return lambda sequence: sequence in prices or needs_record(state, sequence)
