"""What the ledger hands to the journal."""

from typing import NamedTuple

FORMATS = [1, 2]
"""The versions of the journal that this quotad reads and writes, oldest first. A new journal has the last."""


class Block(NamedTuple):
    """Consecutive records that reach the disk together or not at all."""

    first: int
    last: int
    has_alerts: bool  # Or admin changes. The journal indexes such blocks.
    records: bytes  # An encoded journal_pb2.Records.
