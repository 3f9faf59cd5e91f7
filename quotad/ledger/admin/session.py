"""What every admin command works with."""

from collections.abc import Iterable
from dataclasses import dataclass

from quotad.journal.v1.journal_pb2 import Record, Records
from quotad.ledger.accounts import Account
from quotad.ledger.ledger import Ledger
from quotad.ledger.state import State
from quotad.refusals import Refused

MAX_PAGE_SIZE = 1000
MAX_SCANNED_PER_PAGE = 10_000


@dataclass(frozen=True)
class Session:
    """One actor's view of the ledger. Call `upkeep.advance` first, to set the time and the visible subtree."""

    ledger: Ledger
    actor: str

    @property
    def state(self) -> State:
        return self.ledger.state

    def account(self, name: str) -> Account:
        account = self.state.account(name)
        if account is None or not account.within(self.ledger.scope):
            raise Refused("UNKNOWN_ACCOUNT", f'unknown account "{name}"')
        return account

    def subtree(self, under: str) -> Account | None:
        """The top of what a listing covers. None is everything."""
        return self.account(under) if under else self.ledger.scope

    def emit(self, records: Iterable[Record]) -> None:
        self.ledger.submit(Records(records=records).SerializeToString(), self.actor.encode())


def invalid(message: str) -> Refused:
    return Refused("INVALID_FIELD", message)


def read_page(page_size: int, page_token: str) -> tuple[int, int]:
    """The size of a page, and the position that it starts after."""
    if page_size < 0:
        raise invalid("page_size must not be negative")
    if page_token and not (page_token.isascii() and page_token.isdigit() and len(page_token) <= 18):
        raise invalid("page_token is not one that a previous page gave")
    return min(page_size or MAX_PAGE_SIZE, MAX_PAGE_SIZE), int(page_token or 0)
