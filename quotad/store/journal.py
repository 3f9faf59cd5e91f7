"""The interface of a journal, whatever database holds it."""

import struct
import zlib
from collections.abc import Iterator, Sequence
from typing import NamedTuple, Protocol

from quotad.ledger.ledger import record_in
from quotad.ledger.records.block import Block
from quotad.refusals import Refused
from quotad.store.errors import Archived

_HEADER = struct.Struct("<qq?")


class Horizon(NamedTuple):
    """How far the journal has been archived."""

    through: int = 0
    last_alert: int = 0
    """The end of the last archived block that had alerts or admin changes."""


class JournalReader(Protocol):
    """Every method raises StoreError on failure or damage, and Archived for what has been moved out."""

    last: int
    """The last record when the journal was opened, or that this writer has appended since."""

    def blocks(self, after: int) -> Iterator[Block]:
        """Every block past a sequence number at which one ends, in order and with no gap."""

    def alert_blocks(self, after: int, limit: int) -> list[Block]:
        """The next blocks with alerts or admin changes that end past a sequence number. From 0, the oldest kept."""

    def block_holding(self, sequence: int) -> Block: ...

    def horizon_at(self, through: int) -> Horizon:
        """What the horizon is once everything up to a record is archived."""

    def close(self) -> None: ...


class Appender(Protocol):
    def append(self, block: Block) -> None: ...


class Journal(JournalReader, Protocol):
    def append(self, block: Block) -> None:
        """Returns once the block is on disk. The first call also puts on disk whatever a crash left unsynced."""

    def trim(self, through: int, keep: Sequence[int]) -> bool:
        """Deletes a bounded slice of the blocks before the one that ends at `through`, and says if more are left.

        It spares the blocks that hold the records in `keep`.
        """

    def reusable_bytes(self) -> int:
        """Space that trimming has freed, and that appends will take before they need more of the disk."""


def read_record(journal: JournalReader, sequence: int) -> bytes:
    try:
        block = journal.block_holding(sequence)
    except Archived as error:
        raise Refused("RECORD_ARCHIVED", f"record {sequence} has been archived") from error
    return record_in(block.records, sequence - block.first)


def checksum_of(block: Block) -> int:
    return zlib.crc32(block.records, zlib.crc32(_HEADER.pack(block.first, block.last, block.has_alerts)))
