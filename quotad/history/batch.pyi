from collections.abc import Callable

from quotad.history.columns import Rows
from quotad.pricing.book import Book

class Batch:
    tables: dict[str, Rows]
    reported: dict[tuple[int, int], int]
    recostings: list[tuple[int, bytes]]
    time_ms: int
    def __init__(self, stored_book: Callable[[int], Book], node_names: dict[int, bytes]) -> None: ...
    def add(self, records: bytes, first: int, accounts_before: int) -> None: ...
    def book_at(self, version: int) -> Book: ...

def request_hash(id: str) -> int: ...
