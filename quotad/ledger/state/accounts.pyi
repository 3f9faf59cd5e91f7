from quotad.ledger.state.budgets import Meter
from quotad.ledger.state.grants import Grants
from quotad.ledger.state.rates import RateWindow
from quotad.ledger.state.rules import Rules

class Account:
    name: bytes
    parent: Account | None
    rules: Rules
    meters: Meter | None
    rate_window: RateWindow | None
    number: int
    open_reservations: int
    used_bytes: int
    tenant: int
    has_wallet: bool
    test: bool
    borrows: bool
    created_ms: int
    plain: int
    held: int
    grants: Grants | None
    wallet: Account
    balance: int
    group: str
    def within(self, top: Account | None) -> bool: ...
    def path(self) -> list[Account]: ...
