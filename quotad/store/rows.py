"""Blocks as the rows of a database, and the part of reading rows that is the same in every database.

A row holds one block as it was appended or, once it has been compacted, a pack of them.
"""

import contextlib
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from typing import Any, Protocol

from quotad.ledger.records.block import Block
from quotad.store import compression, packs
from quotad.store.compression import ZstdCompressor
from quotad.store.errors import Archived, StoreError
from quotad.store.journal import Horizon, checksum_of

COMPRESS_FROM_BYTES = 512
COMPRESSION_LEVEL = -1
PACKS_IN_MEMORY = 16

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


def packed_rows(blocks: Iterable[Block]) -> Iterator[Row]:
    for group in packs.grouped(blocks):
        whole = Block(group[0].first, group[-1].last, any(block.has_alerts for block in group), packs.pack(group))
        yield whole.last, whole.first, int(whole.has_alerts), checksum_of(whole), 1, whole.records


def is_pack(row: tuple[Any, ...]) -> bool:
    return bool(row[4]) and isinstance(row[5], bytes) and row[5].startswith(packs.MARK)


class RowReader(ABC):
    """A JournalReader that changes nothing, so it can run beside the daemon."""

    place: str
    """What errors call the journal."""
    format: int
    last: int
    synced: int
    """No crash can undo the records up to this one."""

    def blocks(self, after: int) -> Iterator[Block]:
        while blocks := self.next_blocks(after):
            yield from blocks
            after = blocks[-1].last
        if after < self.last:
            raise self._lacking(after + 1)

    def next_blocks(self, after: int) -> list[Block]:
        """One short read. It stops before a gap, which the next read then meets."""
        found = self._blocks_after(after)
        if found and after < self.horizon().through:  # Read second, since it rises as rows are trimmed.
            raise self._lacking(after + 1)
        for index, block in enumerate(found):
            if block.first != after + 1:
                if not index:
                    raise self._lacking(after + 1)
                return found[:index]
            after = block.last
        return found

    def kept_blocks(self, through: int) -> Iterator[Block]:
        """Whatever trimming has left of the records up to one."""
        after = 0
        while blocks := [block for block in self._blocks_after(after) if block.last <= through]:
            yield from blocks
            after = blocks[-1].last

    def alert_blocks(self, after: int, limit: int) -> list[Block]:
        last_lost = self.horizon().last_alert
        if 0 < after < last_lost:
            raise Archived(f"the alerts and admin changes up to record {last_lost} have been archived")
        after = max(after, last_lost)
        # One more, since the alerts of the first pack may all be behind.
        found = self.blocks_in(self._alert_rows(after, limit + 1), after)
        return [block for block in found if block.has_alerts][:limit]

    def block_holding(self, sequence: int) -> Block:
        block = next(self.blocks_in(self.rows_at(sequence), sequence - 1), None)
        if block and block.first <= sequence <= block.last:
            return block
        raise self._lacking(sequence)

    def blocks_in(self, rows: Rows, after: int = 0) -> Iterator[Block]:
        """Of a pack, only those that end past a record."""
        for row in rows:
            if (found := _checked(row)) is None:
                raise StoreError(f"{self.place} is damaged in the block that ends at record {row[0]}")
            yield from [found] if isinstance(found, Block) else found.blocks(after)

    def secure(self) -> None:
        """Makes sure that no crash can undo the records up to `last`."""
        self.synced = self.last

    @abstractmethod
    def horizon(self) -> Horizon: ...

    @abstractmethod
    def close(self) -> None: ...

    @abstractmethod
    def rows_after(self, after: int) -> Rows:
        """The next few that end past a record."""

    @abstractmethod
    def rows_at(self, sequence: int) -> Rows:
        """The one row that would hold a record, if any might."""

    @abstractmethod
    def _alert_rows(self, after: int, limit: int) -> Rows: ...

    def _blocks_after(self, after: int) -> list[Block]:
        return list(self.blocks_in(self.rows_after(after), after))

    def _lacking(self, sequence: int) -> StoreError:
        if sequence <= (through := self.horizon().through):
            return Archived(f"{self.place} lacks record {sequence}: records up to {through} have been archived")
        return StoreError(f"{self.place} lacks record {sequence}")


class Table(Protocol):
    """The rows, for the one that compacts or trims them. Readers see each transaction whole or not at all."""

    last: int

    def transaction(self) -> contextlib.AbstractContextManager[None]:
        """No other compacts or trims during it."""

    def replace(self, first: int, last: int, rows: Iterable[Row]) -> None:
        """Deletes the rows that hold these records, and inserts others."""

    def raise_horizon(self, through: int) -> None: ...

    def horizon(self) -> Horizon: ...

    def rows_after(self, after: int) -> Rows: ...

    def rows_at(self, sequence: int) -> Rows: ...

    def blocks_in(self, rows: Rows, after: int = 0) -> Iterator[Block]: ...


def _checked(row: tuple[Any, ...]) -> Block | packs.Pack | None:
    last, first, has_alerts, checksum, compressed, records = row
    if not (isinstance(first, int) and isinstance(last, int) and isinstance(records, bytes)):
        return None
    with contextlib.suppress(compression.ZstdError):
        is_packed = is_pack(row)
        block = Block(
            first, last, bool(has_alerts), compression.decompress(records) if compressed and not is_packed else records
        )
        if checksum_of(block) == checksum:
            return _unpacked(first, records) if is_packed else block
    return None


_unpacked = lru_cache(PACKS_IN_MEMORY)(packs.Pack)
