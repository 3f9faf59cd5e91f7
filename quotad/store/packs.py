"""A pack: consecutive blocks compressed together, in one row. It is small, so that reading one record stays quick.

Its content is a mark, then a Zstandard frame. That holds the number of blocks and the size of each column, how many
records each block has and whether it has alerts, and then the records in columns.
"""

import struct
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate, pairwise

from quotad.ledger.records.block import Block
from quotad.store import columns, compression
from quotad.store.compression import ZstdCompressor

MARK = b"P"  # No Zstandard frame starts so.
PACK_BYTES = 64 << 10
COMPRESSION_LEVEL = 3
OWN_CODES_FROM_BYTES = 256
_SIZES = struct.Struct(f"<{1 + columns.COLUMN_COUNT}I")


def grouped(blocks: Iterable[Block]) -> Iterator[list[Block]]:
    """The blocks of each pack."""
    group: list[Block] = []
    size = 0
    for block in blocks:
        if group and (size + len(block.records) > PACK_BYTES or block.first != group[-1].last + 1):
            yield group
            group, size = [], 0
        group.append(block)
        size += len(block.records)
    if group:
        yield group


def pack(blocks: Sequence[Block]) -> bytes:
    parts, compressor = columns.split(block.records for block in blocks), ZstdCompressor(COMPRESSION_LEVEL)
    head = _SIZES.pack(len(blocks), *map(len, parts)) + _per_block(len(blocks)).pack(
        *(block.last - block.first + 1 for block in blocks), *(block.has_alerts for block in blocks)
    )
    packed = [MARK]
    for part in filter(None, [head, *parts]):
        # Zstandard fits its codes to what is between two flushes.
        is_large = len(part) >= OWN_CODES_FROM_BYTES
        packed.append(compressor.compress(part, ZstdCompressor.FLUSH_BLOCK if is_large else ZstdCompressor.CONTINUE))
    return b"".join([*packed, compressor.flush()])


class Pack:
    def __init__(self, first: int, packed: bytes) -> None:
        content = compression.decompress(memoryview(packed)[len(MARK) :])
        count, *sizes = _SIZES.unpack_from(content)
        per_block = _per_block(count)
        numbers = per_block.unpack_from(content, _SIZES.size)
        bounds = pairwise(accumulate(sizes, initial=_SIZES.size + per_block.size))
        self._records = columns.join([content[start:end] for start, end in bounds])
        self._firsts, self._alerts = list(accumulate(numbers[:count], initial=first)), numbers[count:]

    def blocks(self, after: int) -> Iterator[Block]:
        """Those that end past a record."""
        firsts = self._firsts
        for index in range(max(0, bisect_right(firsts, after + 1) - 1), len(self._records)):
            yield Block(firsts[index], firsts[index + 1] - 1, self._alerts[index], self._records[index])


def _per_block(count: int) -> struct.Struct:
    return struct.Struct(f"<{count}I{count}?")
