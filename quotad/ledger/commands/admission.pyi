from quotad.ledger.ledger import Ledger
from quotad.ledger.state.accounts import Account
from quotad.ledger.state.budgets import Meter

def standing(
    ledger: Ledger, account: Account, model: bytes, group: bytes
) -> tuple[int, Account, Meter | None, bytes]: ...
