from quotad.ledger.accounts import Account
from quotad.ledger.ledger import Ledger

def alert_on_fall(ledger: Ledger, wallet: Account, fall: int) -> int: ...
