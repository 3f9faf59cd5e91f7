"""The records of an import, made ahead while traffic goes on, and then fitted to the ledger as it is by then."""

from collections.abc import Container

from quotad.admin.actor import Actor
from quotad.admin.money import overflow
from quotad.journal.v1.journal_pb2 import AccountCreated, Adjusted, GrantIssued, Records
from quotad.ledger.commands import alerts, upkeep
from quotad.ledger.state import funds
from quotad.ledger.state.accounts import Account
from quotad.ledger.state.rules import Rules


class ImportPlan:
    def __init__(self, actor: Actor, first_number: int) -> None:
        """`first_number` is what the first new account would get if nobody else created one."""
        self._actor = actor
        self._first_number = first_number
        self._records = Records()
        self._children_of_new: list[AccountCreated] = []
        self._money_of_new: list[Adjusted | GrantIssued] = []
        self._adjusted: list[tuple[Account, int, str]] = []
        self._rules_read: list[tuple[Account, Rules, bytes]] = []

    def create(self, created: AccountCreated) -> None:
        record = self._records.records.add(account_created=created)
        if created.parent >= self._first_number:
            self._children_of_new.append(record.account_created)

    def issue(self, issued: GrantIssued) -> None:
        self._money_of_new.append(self._records.records.add(grant_issued=issued).grant_issued)

    def adjust(self, number: int, quota: int, id: str, reason: str) -> None:
        """Changes plain credit only."""
        adjusted = self._records.records.add(adjusted=Adjusted(account=number, id=id, quota=quota, reason=reason))
        if number >= self._first_number:
            self._money_of_new.append(adjusted.adjusted)
        else:
            self._adjusted.append((self._actor.state.accounts[number - 1], quota, id))

    def set_rules(self, account: Account, encoded: bytes) -> None:
        rules_set = self._records.records.add().rules_set
        rules_set.account, rules_set.rules = account.number, encoded
        self._rules_read.append((account, account.rules, self._actor.state.derivations.own_rules(account)))

    def set_label(self, account: Account, label: str) -> None:
        labelled = self._records.records.add().labelled
        labelled.account, labelled.label = account.number, label

    def is_current(self, names: Container[str]) -> bool:
        """Whether nobody has since taken one of `names` or of the plan's ids, or changed rules that it replaces."""
        state = self._actor.state
        return not (
            any(account.name.decode() in names for account in state.accounts[self._first_number - 1 :])
            or any(state.derivations.own_rules(account) != own for account, _, own in self._rules_read)
            or any(state.adjustment(wallet, id) for wallet, _, id in self._adjusted)
        )

    def apply(self) -> None:
        """All the records go in one group of the journal, and so reach the disk together or not at all."""
        for wallet, quota, _ in self._adjusted:
            if not (funds.can_gain(wallet, quota) if quota > 0 else funds.can_lose(wallet, -quota)):
                raise overflow(wallet)
        if newcomers := len(self._actor.state.accounts) + 1 - self._first_number:
            for created in self._children_of_new:
                created.parent += newcomers
            for money in self._money_of_new:
                money.account += newcomers
        ledger = self._actor.ledger
        self._actor.submit(self._records)
        falls = {wallet: -quota for wallet, quota, _ in self._adjusted if quota < 0}
        for wallet, fall in falls.items():
            alerts.alert_on_fall(ledger, wallet, fall)
        for account, replaced, _ in self._rules_read:
            upkeep.refresh(ledger, account)
            alerts.alert_on_new_mark(ledger, account, replaced, falls.get(account, 0))
