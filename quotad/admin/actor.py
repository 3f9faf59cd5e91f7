"""What every admin command works with."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

from quotad.admin.permits import permitted
from quotad.admin.shares import check_shares
from quotad.journal.v1.journal_pb2 import Record, Records
from quotad.ledger.commands.plans import own_rules
from quotad.ledger.ledger import BrokenInvariant, Ledger
from quotad.ledger.state.accounts import Account
from quotad.ledger.state.state import State
from quotad.refusals import Refused, invalid
from quotad.v1.token_pb2 import Token

TOKEN_KEY_PREFIX = "token/"
MAX_REASON_BYTES = 1024


@dataclass(frozen=True)
class Actor:
    """Who is giving commands, and their view of the ledger.

    Call `upkeep.advance` first, to set the time and the visible subtree.
    """

    ledger: Ledger
    name: str
    token: Token | None = None
    """None for the daemon itself and for the local admin, who may do anything."""

    @property
    def state(self) -> State:
        return self.ledger.state

    @cached_property
    def scope(self) -> Account | None:
        """The top of what it may see. Unlike `ledger.scope`, no other call can change it."""
        return self.state.account(self.token.account) if self.token else None

    def sees(self, account: Account) -> bool:
        return account.within(self.scope)

    def sees_plan(self, name: str) -> bool:
        """A confined token sees the plans that it was given, and that of its top."""
        if self.token is None or self.scope is None:
            return True
        return name in self.token.plans or name == own_rules(self.state, self.scope).plan

    def name_of(self, account: Account | None) -> str:
        """Empty for an account that it may not see."""
        return account.name.decode() if account and self.sees(account) else ""

    def check_token(self) -> None:
        if self.token and self.state.settings[TOKEN_KEY_PREFIX + self.token.name].token.token.revoked:
            raise Refused("INVALID_TOKEN", "the bearer token has been revoked")

    def account(self, name: str) -> Account:
        account = self.state.account(name)
        if account is None or not self.sees(account):
            raise Refused("UNKNOWN_ACCOUNT", f'unknown account "{name}"')
        return account

    def subtree(self, under: str) -> Account | None:
        """The top of what a listing covers. None is everything."""
        return self.account(under) if under else self.scope

    def emit(self, records: Iterable[Record], reason: str = "") -> None:
        check_reason(reason)
        if reason:
            records = list(records)
            for record in records:
                record.reason = reason
        if self.token:
            self.check_token()
            records = permitted(self.state, self.token, self.ledger.now_ms, list(records))
            check_shares(self.ledger, self.scope, records)
        self.submit(Records(records=records))

    def submit(self, records: Records) -> None:
        """Applies all of them or none, with no check of the token."""
        sequence = self.state.sequence
        try:
            self.ledger.submit(records.SerializeToString(), self.name.encode())
        except Exception as error:
            if self.state.sequence == sequence:
                raise
            raise BrokenInvariant(f"a change was cut short after record {sequence}: {error!r}") from error


def check_reason(reason: str) -> None:
    if len(reason.encode()) > MAX_REASON_BYTES:
        raise invalid(f"reason is longer than {MAX_REASON_BYTES} bytes")


def spends_from(wallet_name: str) -> str:
    return f'it spends from "{wallet_name}"' if wallet_name else "it spends from one above"
