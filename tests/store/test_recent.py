from quotad.ledger.records.block import Block
from quotad.store import recent


class Journal:
    def __init__(self):
        self.blocks, self.reads = [], 0
        self.append = self.blocks.append

    def block_holding(self, sequence):
        self.reads += 1
        return next(block for block in self.blocks if block.first <= sequence <= block.last)


def test_the_last_blocks_come_from_memory_and_older_ones_from_the_journal(monkeypatch):
    monkeypatch.setattr(recent, "KEPT_BYTES", 25)
    journal = Journal()
    blocks = recent.RecentBlocks(journal)
    for first in range(1, 16, 3):
        blocks.append(Block(first=first, last=first + 2, has_alerts=False, records=bytes(10)))
    assert [blocks.block_holding(sequence).first for sequence in range(1, 16)] == sorted([1, 4, 7, 10, 13] * 3)
    assert journal.reads == 9
