from collections.abc import Callable

from quotad.deferred import Deferred
from quotad.ledger.ledger import Ledger
from quotad.ledger.state.accounts import Account

class Errand:
    operation: bytes
    refusal: bytes
    token: str
    scope: Account | None
    node: int
    account: Account | None
    def finish(self, result: bytes) -> None: ...

class Gate:
    def __init__(self, start_errand: Callable[[Errand], None]) -> None: ...

def split_results(response: bytes) -> list[bytes]: ...
def follow(ledger: Ledger, response: bytes | None, token: str) -> Deferred[bytes]: ...
