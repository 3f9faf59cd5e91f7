"""A pack: consecutive blocks compressed together, in one row. It is small, so that reading one record stays quick.

Its content is a mark, then a Zstandard frame. That holds the number of blocks, three columns with a number for each
(its records, its bytes, and whether it has alerts), and then all the records.
"""

import struct
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate

from quotad.ledger.records.block import Block
from quotad.store import compression

MARK = b"P"  # No Zstandard frame starts so.
PACK_BYTES = 96 << 10
COMPRESSION_LEVEL = 6
_COUNT = struct.Struct("<I")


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
    columns = _columns(len(blocks)).pack(
        *(block.last - block.first + 1 for block in blocks),
        *(len(block.records) for block in blocks),
        *(block.has_alerts for block in blocks),
    )
    content = b"".join([_COUNT.pack(len(blocks)), columns, *(block.records for block in blocks)])
    return MARK + compression.compress(content, COMPRESSION_LEVEL)


class Pack:
    def __init__(self, first: int, packed: bytes) -> None:
        self._content = compression.decompress(memoryview(packed)[len(MARK) :])
        [count] = _COUNT.unpack_from(self._content)
        columns = _columns(count)
        numbers = columns.unpack_from(self._content, _COUNT.size)
        self._firsts = list(accumulate(numbers[:count], initial=first))
        self._offsets = list(accumulate(numbers[count : 2 * count], initial=_COUNT.size + columns.size))
        self._alerts = numbers[2 * count :]

    def blocks(self, after: int) -> Iterator[Block]:
        """Those that end past a record."""
        firsts, offsets = self._firsts, self._offsets
        for index in range(max(0, bisect_right(firsts, after + 1) - 1), len(self._alerts)):
            records = self._content[offsets[index] : offsets[index + 1]]
            yield Block(firsts[index], firsts[index + 1] - 1, self._alerts[index], records)


def _columns(count: int) -> struct.Struct:
    return struct.Struct(f"<{2 * count}I{count}?")
