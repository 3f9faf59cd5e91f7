from collections.abc import Callable, Iterable

from quotad.deferred import Deferred
from quotad.ledger.ledger import Ledger
from quotad.rpc.auth import Bearer
from quotad.rpc.handler import Handler, Outcome
from quotad.rpc.turns import Turns

class DeferredHandler(Handler):
    def __init__(self, method: Callable[[Bearer, bytes], Deferred[Outcome]], roles: Iterable[int]) -> None: ...

def success(response: bytes) -> Outcome: ...
def quota_handlers(ledger: Ledger, turns: Turns | None = None) -> dict[str, Handler]: ...
