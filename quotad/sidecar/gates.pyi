from quotad.ledger.accounts import Account
from quotad.ledger.gate import Gate
from quotad.ledger.ledger import Ledger

class AuthorityGate(Gate): ...

class Appetite:
    account: Account | None
    name: str
    reserves: int
    largest_hold: int
    low_water: int
    leased_quota: int
    leased_ms: int
    end_ms: int
    not_before_ms: int

class NodeGate(Gate):
    cut_off: bool
    appetites: list[Appetite | None]
    hungry: list[Appetite]

def is_leased(ledger: Ledger, account: Account) -> bool: ...
def longest_local_ttl_s(ledger: Ledger) -> int: ...
