from quotad.ledger.state.accounts import Account
from quotad.pricing.book import Tariff

class Request:
    fingerprint: int
    sequence: int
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
