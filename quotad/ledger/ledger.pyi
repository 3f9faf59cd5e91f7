from collections.abc import Callable

from quotad.ledger.accounts import Account
from quotad.ledger.groups import Group
from quotad.ledger.limits import Limits
from quotad.ledger.state import State
from quotad.pricing.book import Book

class BrokenInvariant(Exception): ...

class Ledger:
    state: State
    overload: bytes | None
    on_unbooked: Callable[[str, str], None] | None
    gate: object
    now_ms: int
    scope: Account | None
    taken_sequence: int
    def __init__(self, state: State, limits: Limits, read_record: Callable[[int], bytes]) -> None: ...
    def recall(self, sequence: int) -> bytes: ...
    def book_at(self, version: int) -> Book | None: ...
    def submit(self, records: bytes, actor: bytes) -> None: ...
    def take_group(self) -> Group | None: ...

def record_in(group: bytes, index: int) -> bytes: ...
