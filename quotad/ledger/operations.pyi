from quotad.ledger.accounts import Account
from quotad.ledger.ledger import Ledger

def decide(ledger: Ledger, batch: bytes, now_ms: int, scope: Account | None = None) -> bytes: ...
