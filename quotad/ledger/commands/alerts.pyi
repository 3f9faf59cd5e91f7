from quotad.ledger.ledger import Ledger
from quotad.ledger.state.accounts import Account

def alert_on_fall(ledger: Ledger, wallet: Account, fall: int) -> int: ...
