from collections.abc import Iterator

from quotad.ledger.records.block import Block

def pick(block: Block, alerts: bool) -> Iterator[list[tuple[int, bytes]]]: ...
