"""An Extend that outgrows the sidecar's lease. Only this node can settle its reservation, so it waits for a new one."""

from dataclasses import dataclass

from quotad.ledger.commands.gate import Errand
from quotad.ledger.leases import lend
from quotad.ledger.ledger import Ledger
from quotad.ledger.state.accounts import Account
from quotad.sidecar.recalls import WAIT_MS
from quotad.sidecar.results import MONEY_REASONS, decide_here, refusal, shortfall, status_in

PATIENCE_MS = 3000


@dataclass
class Growth:
    errand: Errand
    account: Account
    since_ms: int
    not_before_ms: int = 0

    def try_now(self, ledger: Ledger, now_ms: int) -> int:
        """Finishes the errand and returns 0, or returns the lease that it needs."""
        result = decide_here(ledger, self.errand.operation, now_ms, self.errand.scope)
        if status_in(result).reason not in MONEY_REASONS:
            self.errand.finish(result)
            return 0
        if now_ms - self.since_ms >= PATIENCE_MS:
            self.errand.finish(self.errand.refusal)
            return 0
        # What is free here goes back with the request, so that the authority decides on all that the account has.
        lend.end_lease(ledger, self.account)
        status = status_in(decide_here(ledger, self.errand.operation, now_ms, self.errand.scope))
        return max(1, shortfall(status) + self.account.plain)

    def declined(self, refused: bytes, now_ms: int) -> bool:
        """Whether it should ask once more, when the authority has had time to recall other nodes' leases."""
        if not refused:
            why = "the account can no longer be leased, so this hold cannot grow: release it and reserve again"
            self.errand.finish(refusal("INSUFFICIENT_QUOTA", why))
            return False
        reason = status_in(refused).reason
        if reason in MONEY_REASONS and not self.not_before_ms:
            self.not_before_ms = now_ms + WAIT_MS
            return True
        # The refusal may name accounts above a confined token's.
        self.errand.finish(refused if self.errand.scope is None else refusal(reason, "the authority refuses this"))
        return False
