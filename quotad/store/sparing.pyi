from collections.abc import Callable

from quotad.ledger.records.block import Block

def spared_in(block: Block, is_needed: Callable[[int], bool]) -> list[Block]: ...
