from collections.abc import Callable

from quotad.audit.costs import CostSums
from quotad.ledger.state.state import State
from quotad.pricing.book import Book

class WalletSums:
    opening: int
    credits: int
    debits: int
    charges: int
    refunds: int
    expired: int
    balance: int

class Sums:
    costs: CostSums
    recostings: list[tuple[int, bytes]]
    wallets: list[WalletSums]
    holds: dict[int, list[int]]
    leases: dict[tuple[int, int], list[int]]
    price_records: dict[int, int]
    charge_count: int
    def __init__(self, book_at: Callable[[int], Book], on_fault: Callable[[str], None]) -> None: ...
    def start_from(self, checkpoint: State, price_records: dict[int, int]) -> None: ...
    def add(self, block: bytes) -> None: ...
