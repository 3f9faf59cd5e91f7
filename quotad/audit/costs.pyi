from collections.abc import Callable, Iterable

from quotad.ledger.records.block import Block
from quotad.pricing.book import Book
from quotad.v1.cost_pb2 import Recosting

class ChannelSums:
    charges: int
    unknown_charges: int
    picos: int

class CostSums:
    channels: dict[bytes, ChannelSums]
    def __init__(self, book_at: Callable[[int], Book], recostings: Iterable[tuple[int, Recosting]] = ()) -> None: ...
    def add(self, block: Block) -> None: ...
