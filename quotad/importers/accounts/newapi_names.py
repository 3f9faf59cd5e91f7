"""Which wallet is each new-api user's. Users can rename themselves, so only the id counts: user 2 is `new-api:2`.

A wallet that is named by username is recognised once, by its tokens' ids. It then gets `new-api:2` as a child, which
settles for good whose it is.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from quotad.importers.accounts import BulkError
from quotad.v1.account_transfer_pb2 import PortableAccount


@dataclass(frozen=True)
class Gateway:
    """What the operator has said of the gateway that the files came from."""

    name: str = "new-api"
    time_zone: str = ""
    parent: str = ""
    switched: bool = False
    """quotad now keeps the balances."""
    ledger: Callable[[], Iterable[PortableAccount]] = field(default=tuple)

    def account_of(self, user_id: int) -> str:
        return f"{self.name}:{user_id}"


class User(NamedTuple):
    id: int
    username: str
    balance_quota: int
    deleted: bool
    place: str


class Wallets:
    def __init__(self, gateway: Gateway) -> None:
        self._gateway = gateway
        self._settled: dict[str, str] = {}
        # Wallets that no id has claimed, with their balances.
        self._unclaimed: dict[str, int] = {}
        self._parents: dict[str, str] = {}
        self._token_holders: dict[int, set[str]] = defaultdict(set)
        self.names: set[str] = set()
        for account in gateway.ledger():
            self.names.add(account.name)
            self._note(account)
        for wallet in self._settled.values():
            self._unclaimed.pop(wallet, None)

    def _note(self, account: PortableAccount) -> None:
        name, gateway = account.name, self._gateway
        owner, _, token = name.rpartition("/")
        source, _, id = name.rpartition(":")
        if source == gateway.name and id.isdecimal():
            self._settled[name] = name if account.wallet else account.parent
        elif account.wallet and not (source and id.isdecimal()) and gateway.parent in ("", account.parent):
            self._unclaimed[name], self._parents[name] = account.balance_quota, account.parent
        elif owner == account.parent and token.isdecimal() and not account.wallet:
            self._token_holders[int(token)].add(owner)

    def of(self, user_id: int) -> str:
        name = self._gateway.account_of(user_id)
        return self._settled.get(name, name)

    def recognise(self, users: Iterable[User], token_owners: dict[int, int]) -> list[str]:
        """Finds the wallets that are named by username. Returns those that look like one, and have no user."""
        new = {user.id: user for user in users if self._gateway.account_of(user.id) not in self._settled}
        holdings = [
            (new[id], wallet)
            for token, id in token_owners.items()
            for wallet in sorted(self._token_holders.get(token, ()))
            if id in new and wallet in self._unclaimed
        ]
        # Tokens alone could be an operator's own `acme/1`, so some neighbour must agree in name or balance too.
        parents = {
            self._parents[wallet]
            for user, wallet in holdings
            if user.username == wallet or 0 != user.balance_quota == self._unclaimed[wallet]
        }
        found = self._one_each((user, wallet) for user, wallet in holdings if self._parents[wallet] in parents)
        for id, wallet in found.items():
            self._settle(new.pop(id), wallet)
        with_tokens = set().union(*self._token_holders.values())
        for user in list(new.values()):
            balance = self._unclaimed.get(user.username)
            if balance and balance == user.balance_quota and user.username not in with_tokens:
                self._settle(new.pop(user.id), user.username)
            elif balance or (balance == 0 and user.username in with_tokens):
                raise self._doubt(user, f'"{user.username}" has that name, but not their tokens or their balance')
        left = [name for name, balance in self._unclaimed.items() if balance and self._parents[name] in parents]
        newest = max(found, default=0)
        for user in new.values():
            if left and user.id < newest and user.balance_quota and not user.deleted:
                raise self._doubt(user, f'none has their name or tokens, and "{left[0]}" has no user')
        return sorted({*left, *(wallet for _, wallet in holdings if wallet in self._unclaimed)})

    def _one_each(self, holdings: Iterable[tuple[User, str]]) -> dict[int, str]:
        found: dict[int, str] = {}
        users: dict[str, int] = {}
        for user, wallet in holdings:
            if found.setdefault(user.id, wallet) != wallet:
                raise self._doubt(user, f'both "{found[user.id]}" and "{wallet}" have their tokens')
            if users.setdefault(wallet, user.id) != user.id:
                raise self._doubt(user, f'"{wallet}" has their tokens, and those of user {users[wallet]}')
        return found

    def _settle(self, user: User, wallet: str) -> None:
        self._settled[self._gateway.account_of(user.id)] = wallet
        del self._unclaimed[wallet]

    def _doubt(self, user: User, cause: str) -> BulkError:
        create = f"quotad account create {self._gateway.account_of(user.id)}"
        own = f" --parent {self._gateway.parent} --wallet" * bool(self._gateway.parent)
        return BulkError(
            f"{user.place}: cannot tell which wallet is that of user {user.id}: {cause}. Give the tokens too, if you "
            f"have not. Or name it with `{create} --parent WALLET`, or start a new one with `{create}{own}`"
        )
