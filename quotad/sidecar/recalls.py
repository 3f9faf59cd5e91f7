"""Before the authority refuses a call for money, it asks for the leases that are in the way, and waits a moment."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from quotad.ledger.commands.gate import Errand
from quotad.ledger.leases import lend
from quotad.ledger.ledger import Ledger
from quotad.ledger.state.accounts import Account
from quotad.ledger.state.fleet import Lease
from quotad.sidecar.contacts import Contact
from quotad.sidecar.results import MONEY_REASONS, decide_here, shortfall, status_in

WAIT_MS = 200
# For this long after a recall nothing is lent there, so that refusals need no second one.
PAUSE_MS = 1000


@dataclass
class _Recall:
    since_ms: int
    awaited: list[Lease]
    errands: list[Errand] = field(default_factory=list)


class Recalls:
    def __init__(self, ledger: Ledger, contacts: Mapping[int, Contact]) -> None:
        self._ledger = ledger
        self._contacts = contacts
        self._by_account: dict[Account, _Recall] = {}

    def pauses(self, account: Account) -> bool:
        return bool(self._by_account) and any(level in self._by_account for level in account.path())

    def wait(self, errand: Errand, account: Account) -> None:
        _, binding = lend.refusal_to_hold(self._ledger, account, 0)
        recall = self.start(binding, shortfall(status_in(errand.refusal)))
        if recall and recall.awaited:
            recall.errands.append(errand)
        else:
            errand.finish(errand.refusal)

    def start(self, binding: Account, missing_quota: int) -> _Recall | None:
        """None if the leases beneath the account that binds could not make up what is missing."""
        fleet, now_ms = self._ledger.state.fleet, self._ledger.now_ms
        if missing_quota > fleet.leased_under(binding):
            return None
        if binding not in self._by_account:
            leases = sorted(fleet.leases_under(binding), key=lambda lease: lease.hold.key)
            if binding.meters is None:
                leases = [lease for lease in leases if lease.hold.account.wallet is binding]
            for lease in leases:
                self._contacts[lease.node].recall(lease)
            self._by_account[binding] = _Recall(now_ms, [lease for lease in leases if self._is_coming(lease, now_ms)])
        return self._by_account[binding]

    def recall_outdated(self) -> None:
        """Leases beneath an account whose rules or funds have changed. The next ones bring the new rules."""
        state = self._ledger.state
        for number in sorted(state.fleet.touched):
            for lease in sorted(state.fleet.leases_under(state.accounts[number - 1]), key=lambda lease: lease.hold.key):
                self._contacts[lease.node].recall(lease)
        state.fleet.touched.clear()

    def tend(self, now_ms: int) -> None:
        for binding, recall in list(self._by_account.items()):
            waited_ms, before = abs(now_ms - recall.since_ms), len(recall.awaited)
            recall.awaited = [
                lease for lease in recall.awaited if waited_ms < WAIT_MS and self._is_coming(lease, now_ms)
            ]
            if len(recall.awaited) < before:
                self._try_again(recall, now_ms)
            if waited_ms >= PAUSE_MS:
                del self._by_account[binding]

    def _is_coming(self, lease: Lease, now_ms: int) -> bool:
        contact = self._contacts[lease.node]
        return lease.hold.quota > 0 and lease.number in contact.recalling and contact.is_in_touch(now_ms)

    def _try_again(self, recall: _Recall, now_ms: int) -> None:
        errands, recall.errands = recall.errands, []
        for errand in errands:
            result = decide_here(self._ledger, errand.operation, now_ms, errand.scope)
            if recall.awaited and status_in(result).reason in MONEY_REASONS:
                recall.errands.append(errand)
            else:
                errand.finish(result)
