from quotad.ledger.commands.gate import Gate
from quotad.ledger.ledger import Ledger
from quotad.ledger.state.accounts import Account

class AuthorityGate(Gate): ...

class Demand:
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
    demands: list[Demand | None]
    hungry: list[Demand]

def is_leased(ledger: Ledger, account: Account) -> bool: ...
def longest_local_ttl_s(ledger: Ledger) -> int: ...
