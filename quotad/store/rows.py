"""A block as a row of a database, and the part of reading rows that is the same in every database."""

import contextlib
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from typing import Any

from quotad.ledger.records.block import Block
from quotad.store import compression
from quotad.store.compression import ZstdCompressor
from quotad.store.errors import Archived, StoreError
from quotad.store.journal import Horizon, checksum_of

COMPRESS_FROM_BYTES = 512
COMPRESSION_LEVEL = -1

Row = tuple[int, int, int, int, int, bytes]
"""last, first, has_alerts, checksum, compressed, records. sqlite3 binds ints without looking for an adapter."""
Rows = Sequence[tuple[Any, ...]]


def new_compressor() -> ZstdCompressor:
    return ZstdCompressor(COMPRESSION_LEVEL)


def row_of(block: Block, compressor: ZstdCompressor) -> Row:
    first, last, has_alerts, records = block
    if len(records) < COMPRESS_FROM_BYTES:
        return last, first, int(has_alerts), checksum_of(block), 0, records
    return last, first, int(has_alerts), checksum_of(block), 1, compressor.compress(records, ZstdCompressor.FLUSH_FRAME)


class RowReader(ABC):
    """A JournalReader that changes nothing, so it can run beside the daemon."""

    place: str
    """What errors call the journal."""
    last: int
    synced: int
    """No crash can undo the records up to this one."""

    def blocks(self, after: int) -> Iterator[Block]:
        while blocks := self.next_blocks(after):
            yield from blocks
            after = blocks[-1].last
        if after < self.last:
            raise StoreError(f"{self.place} is damaged after record {after}")

    def next_blocks(self, after: int) -> list[Block]:
        """One short read. It stops before a gap, which the next read then meets."""
        blocks: list[Block] = []
        for row in self._rows_after(after):
            block = self._checked(row)
            if block.first != after + 1:
                if not blocks:
                    raise self._lacking(after + 1)
                break
            blocks.append(block)
            after = block.last
        return blocks

    def alert_blocks(self, after: int, limit: int) -> list[Block]:
        horizon = self.horizon()
        if 0 < after < horizon.last_alert:
            raise Archived(f"the alerts and admin changes up to record {horizon.last_alert} have been archived")
        return [self._checked(row) for row in self._alert_rows(max(after, horizon.through), limit)]

    def block_holding(self, sequence: int) -> Block:
        for block in map(self._checked, self._rows_at(sequence)):
            if block.first <= sequence <= block.last:
                return block
        raise self._lacking(sequence)

    def horizon_at(self, through: int) -> Horizon:
        # In this order, because trimming notes the horizon before it deletes.
        present = self._last_alert(through)
        return Horizon(through, max(present, self.horizon().last_alert))

    @abstractmethod
    def horizon(self) -> Horizon: ...

    @abstractmethod
    def close(self) -> None: ...

    @abstractmethod
    def _rows_after(self, after: int) -> Rows: ...

    @abstractmethod
    def _alert_rows(self, after: int, limit: int) -> Rows: ...

    @abstractmethod
    def _rows_at(self, sequence: int) -> Rows:
        """The one row that would hold a record, if any might."""

    @abstractmethod
    def _last_alert(self, through: int) -> int: ...

    def _lacking(self, sequence: int) -> StoreError:
        if sequence <= (through := self.horizon().through):
            return Archived(f"{self.place} lacks record {sequence}: records up to {through} have been archived")
        return StoreError(f"{self.place} lacks record {sequence}")

    def _checked(self, row: tuple[Any, ...]) -> Block:
        last, first, has_alerts, checksum, compressed, records = row
        if isinstance(first, int) and isinstance(last, int) and isinstance(records, bytes):
            with contextlib.suppress(compression.ZstdError):
                block = Block(first, last, bool(has_alerts), compression.decompress(records) if compressed else records)
                if checksum_of(block) == checksum:
                    return block
        raise StoreError(f"{self.place} is damaged in the block that ends at record {last}")
