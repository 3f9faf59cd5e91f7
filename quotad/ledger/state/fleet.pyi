from quotad.ledger.state.accounts import Account
from quotad.ledger.state.reservations import Reservation

class Lease:
    node: int
    number: int
    hold: Reservation
    shares: list[tuple[int, int]]

class Node:
    number: int
    name: str
    key: bytes
    draining: bool
    retired: bool
    reported: int
    reported_start: int
    unbooked_quota: int
    accounts: list[int | bytes]
    leases: dict[int, Lease]
    last_lease: int
    holds: dict[int, bytes]
    adopted: dict[int, int]
    linked_reports: int
    marks: list[tuple[int, int]]

class Fleet:
    nodes: dict[int, Node]
    uncharged: set[int]
    touched: set[int]
    token_changes: list[str]
    authority: int
    last_taken: int
    def leased_from(self, wallet: Account) -> int: ...
    def leased_under(self, account: Account) -> int: ...
    def leases_under(self, account: Account) -> list[Lease]: ...
