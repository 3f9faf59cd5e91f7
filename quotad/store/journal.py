"""The interface of a journal, whatever database holds it."""

import struct
import zlib
from collections.abc import Iterator, Sequence
from typing import NamedTuple, Protocol

from quotad.ledger.groups import Group
from quotad.ledger.ledger import record_in
from quotad.refusals import Refused
from quotad.store.errors import Archived

_HEADER = struct.Struct("<qq?")


class Horizon(NamedTuple):
    """How far the journal has been archived."""

    through: int = 0
    last_alert: int = 0
    """The end of the last archived group that had alerts or admin changes."""


class JournalReader(Protocol):
    """Every method raises StoreError on failure or damage, and Archived for what has been moved out."""

    last: int
    """The last record when the journal was opened, or that this writer has appended since."""

    def groups(self, after: int) -> Iterator[Group]:
        """Every group past a sequence number at which one ends, in order and with no gap."""

    def alert_groups(self, after: int, limit: int) -> list[Group]:
        """The next groups with alerts or admin changes that end past a sequence number. From 0, the oldest kept."""

    def group_holding(self, sequence: int) -> Group: ...

    def horizon_at(self, through: int) -> Horizon:
        """What the horizon is once everything up to a record is archived."""

    def close(self) -> None: ...


class Appender(Protocol):
    def append(self, group: Group) -> None: ...


class Journal(JournalReader, Protocol):
    def append(self, group: Group) -> None:
        """Returns once the group is on disk. The first call also puts on disk whatever a crash left unsynced."""

    def trim(self, through: int, keep: Sequence[int]) -> bool:
        """Deletes a bounded slice of the groups before the one that ends at `through`, and says if more are left.

        It spares the groups that hold the records in `keep`.
        """

    def reusable_bytes(self) -> int:
        """Space that trimming has freed, and that appends will take before they need more of the disk."""


def read_record(journal: JournalReader, sequence: int) -> bytes:
    try:
        group = journal.group_holding(sequence)
    except Archived as error:
        raise Refused("RECORD_ARCHIVED", f"record {sequence} has been archived") from error
    return record_in(group.records, sequence - group.first)


def checksum_of(group: Group) -> int:
    return zlib.crc32(group.records, zlib.crc32(_HEADER.pack(group.first, group.last, group.has_alerts)))
