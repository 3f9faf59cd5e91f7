from quotad.ledger.accounts import Account
from quotad.ledger.budgets import Meter
from quotad.ledger.ledger import Ledger

def standing(
    ledger: Ledger, account: Account, model: bytes, group: bytes
) -> tuple[int, Account, Meter | None, bytes]: ...
