"""What a sidecar copies from the authority: prices, tokens, and the accounts that it leases or tokens are confined to.

A mirrored account has the same place in the tree, an empty wallet of its own, and only the rules that pick a price or
allow a model or group. Every other rule is applied by the authority when it lends.
"""

from collections.abc import Iterable
from functools import lru_cache

from quotad.admin.actor import Actor
from quotad.journal.v1 import journal_pb2
from quotad.journal.v1.journal_pb2 import AccountCreated, PricesSet, Record, RulesSet, Setting
from quotad.ledger.state.accounts import Account
from quotad.ledger.state.state import State
from quotad.link.v1.link_pb2 import Level, SyncResponse, Token
from quotad.v1.account_pb2 import AccountRules

TOKENS_PER_SYNC = 1000


def path_to(account: Account) -> list[Level]:
    return [
        Level(name=level.name.decode(), rules=_mirrored(level.rules.encoded), borrows=not level.has_wallet)
        for level in reversed(account.path())
    ]


@lru_cache(maxsize=1024)
def _mirrored(encoded: bytes) -> bytes:
    rules = AccountRules.FromString(encoded)
    return AccountRules(
        group=rules.group, ratios=rules.ratios, allowed_models=rules.allowed_models, allowed_groups=rules.allowed_groups
    ).SerializeToString(deterministic=True)


def add_tokens(state: State, cursor: int, response: SyncResponse) -> None:
    changes = state.fleet.token_changes
    cursor = min(max(cursor, 0), len(changes))
    for key in changes[cursor : cursor + TOKENS_PER_SYNC]:
        setting = state.settings[key]
        top = state.account(setting.token.token.account)
        response.tokens.append(Token(setting=setting, path=path_to(top) if top else []))
    response.token_cursor = cursor + len(response.tokens)
    response.more_tokens = response.token_cursor < len(changes)


def copy_path(actor: Actor, path: Iterable[Level]) -> tuple[Account, bool]:
    """The last account, and whether it is in the same place as there. Only a restore can move a name."""
    parent, in_place = None, True
    for level in path:
        account = actor.state.account(level.name)
        if account is None:
            created = AccountCreated(
                name=level.name,
                parent=parent.number if parent else 0,
                wallet=True,
                rules=level.rules,
                borrows=level.borrows,
            )
            actor.emit([Record(account_created=created)])
            account = actor.state.accounts[-1]
        elif account.rules.encoded != level.rules:
            actor.emit([Record(rules_set=RulesSet(account=account.number, rules=level.rules))])
        in_place &= account.parent is parent and account.borrows == level.borrows
        parent = account
    assert parent is not None
    return parent, in_place


def copy_token(actor: Actor, token: Token) -> None:
    if token.path:
        copy_path(actor, token.path)
    if actor.state.settings.get(token.setting.key) != token.setting:
        actor.emit([Record(setting=token.setting)])


def drop_tokens_but(actor: Actor, keys: set[str]) -> None:
    """A restored authority no longer has the tokens made since its backup."""
    actor.emit([Record(setting=Setting(key=key)) for key in sorted(set(actor.state.token_keys.values()) - keys)])


def copy_prices(actor: Actor, prices: PricesSet) -> None:
    book = actor.state.book
    if book is None or (book.version, book.document) != (prices.version, prices.document):
        stored = journal_pb2.StoredPriceVersion(sequence=actor.state.sequence + 1)
        stored.version.version = prices.version
        actor.emit(
            [Record(prices_set=prices), Record(setting=Setting(key=f"prices/{prices.version}", price_version=stored))]
        )
