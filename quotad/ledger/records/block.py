"""What the ledger hands to the journal."""

from typing import NamedTuple


class Block(NamedTuple):
    """Consecutive records that reach the disk together or not at all."""

    first: int
    last: int
    has_alerts: bool  # Or admin changes. The journal indexes such blocks.
    records: bytes  # An encoded journal_pb2.Records.
