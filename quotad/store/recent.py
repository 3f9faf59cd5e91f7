"""Keeps a journal's last blocks in memory, for a reader that follows close behind the writer."""

from bisect import bisect_left
from collections import deque
from operator import attrgetter

from quotad.ledger.records.block import Block
from quotad.store.journal import Journal

KEPT_BYTES = 8 << 20
KEPT_BLOCKS = 4096


class RecentBlocks:
    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self._blocks: deque[Block] = deque()
        self._bytes = 0

    def append(self, block: Block) -> None:
        self._journal.append(block)
        self._blocks.append(block)
        self._bytes += len(block.records)
        while self._bytes > KEPT_BYTES or len(self._blocks) > KEPT_BLOCKS:
            self._bytes -= len(self._blocks.popleft().records)

    def block_holding(self, sequence: int) -> Block:
        if self._blocks and self._blocks[0].first <= sequence <= self._blocks[-1].last:
            return self._blocks[bisect_left(self._blocks, sequence, key=attrgetter("last"))]
        return self._journal.block_holding(sequence)
