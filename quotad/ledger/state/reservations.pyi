from quotad.ledger.state.accounts import Account
from quotad.pricing.book import Tariff

class Request:
    fingerprint: int
    quota: int
    left: int
    detail: int

class Reservation:
    key: int
    account: Account
    tariff: Tariff
    carried: bytes
    quota: int
    created_ms: int
    deadline_ms: int
    expired: bool

class Reservations:
    def __len__(self) -> int: ...
    def after(self, sequence: int, count: int) -> list[Reservation]: ...
