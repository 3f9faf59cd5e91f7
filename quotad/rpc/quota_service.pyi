from collections.abc import Callable, Iterable

from quotad.deferred import Deferred
from quotad.ledger.ledger import Ledger
from quotad.rpc.auth import Bearer
from quotad.rpc.handler import Handler, Outcome

class DeferredHandler(Handler):
    def __init__(self, method: Callable[[Bearer, bytes], Deferred[Outcome]], roles: Iterable[int]) -> None: ...

def success(response: bytes) -> Outcome: ...
def quota_handlers(ledger: Ledger) -> dict[str, Handler]: ...
