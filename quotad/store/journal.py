"""The interface of a journal, whatever database holds it."""

import struct
import zlib
from collections.abc import Iterator
from typing import Protocol

from quotad.ledger.groups import Group
from quotad.ledger.ledger import record_in

_HEADER = struct.Struct("<qq?")


class JournalReader(Protocol):
    """Every method raises StoreError on failure or damage."""

    def groups(self, after: int) -> Iterator[Group]:
        """Every group past a sequence number at which one ends, in order and with no gap."""

    def alert_groups(self, after: int, limit: int) -> list[Group]:
        """The next groups that have alerts or admin changes, and end past a sequence number."""

    def group_holding(self, sequence: int) -> Group: ...

    def close(self) -> None: ...


class Journal(JournalReader, Protocol):
    def append(self, group: Group) -> None:
        """Returns once the group is on disk."""


def read_record(journal: JournalReader, sequence: int) -> bytes:
    group = journal.group_holding(sequence)
    return record_in(group.records, sequence - group.first)


def checksum_of(group: Group) -> int:
    return zlib.crc32(group.records, zlib.crc32(_HEADER.pack(group.first, group.last, group.has_alerts)))
