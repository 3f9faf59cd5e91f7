"""The interface of a journal, whatever database holds it."""

import struct
import zlib
from collections.abc import Callable, Iterator
from typing import NamedTuple, Protocol

from quotad.journal.v1.journal_pb2 import Record
from quotad.ledger.ledger import record_in
from quotad.ledger.records.block import Block
from quotad.refusals import Refused
from quotad.store.errors import Archived

_HEADER = struct.Struct("<qq?")


class Horizon(NamedTuple):
    """How far the journal has been archived."""

    through: int = 0
    last_alert: int = 0
    """The last block with alerts or admin changes that went with them. Since format 2, those stay."""


class JournalReader(Protocol):
    """Every method raises StoreError on failure or damage, and Archived for what has been moved out."""

    last: int
    """The last record when the journal was opened, or that this writer has appended since."""

    def blocks(self, after: int) -> Iterator[Block]:
        """Every block past a sequence number at which one ends, in order and with no gap."""

    def alert_blocks(self, after: int, limit: int) -> list[Block]:
        """The next blocks with alerts or admin changes that end past a sequence number. From 0, the oldest kept."""

    def block_holding(self, sequence: int) -> Block: ...

    def close(self) -> None: ...


class Appender(Protocol):
    """One append is in flight at most, and it is never cancelled. After one has failed, so does every call."""

    def begin_append(self, block: Block, when_done: Callable[[], None]) -> None:
        """The running event loop calls `when_done` once, when `finish_append` has no more to wait for.

        The first append also puts on disk whatever a crash left unsynced.
        """

    def finish_append(self) -> None:
        """Returns once the block in flight, if there is one, is on disk."""

    def append(self, block: Block) -> None:
        """Returns once the block is on disk. It needs no event loop."""


class Journal(JournalReader, Appender, Protocol):
    """`block_holding` also finds the block in flight. The other reads show only what is on disk."""

    def horizon(self) -> Horizon: ...

    def wants_compaction(self) -> bool:
        """Whether enough has been appended since it last said so."""

    def seal(self) -> None:
        """Lets compaction and trimming reach all that has been appended."""


def read_record(journal: JournalReader, sequence: int) -> bytes:
    try:
        block = journal.block_holding(sequence)
    except Archived as error:
        raise Refused("RECORD_ARCHIVED", f"record {sequence} has been archived") from error
    return record_in(block.records, sequence - block.first)


def time_of(block: Block) -> int:
    """Of its last record."""
    return Record.FromString(record_in(block.records, block.last - block.first)).time_ms


def checksum_of(block: Block) -> int:
    return zlib.crc32(block.records, zlib.crc32(_HEADER.pack(block.first, block.last, block.has_alerts)))
