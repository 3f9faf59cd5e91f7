"""Keeps a token's changes within its tenant's share of memory. Like permits.py, it judges the records."""

from collections.abc import Sequence

from quotad.journal.v1.journal_pb2 import Record, RulesSet
from quotad.ledger.commands.plans import own_rules
from quotad.ledger.commands.shares import require_lasting_room
from quotad.ledger.ledger import Ledger
from quotad.ledger.state.accounts import Account
from quotad.ledger.state.memory import tenant_number
from quotad.refusals import Refused
from quotad.v1.account_pb2 import AccountRules

# A new budget counts the holds that are open beneath it, and other tenants wait meanwhile.
MAX_HOLDS_COUNTED = 200_000


def check_shares(ledger: Ledger, scope: Account | None, records: Sequence[Record]) -> None:
    """Raises Refused if they would take memory from a tenant that has its share. New accounts join `scope`'s tenant."""
    accounts, tenants = ledger.state.accounts, set()
    for record in records:
        match kind := record.WhichOneof("change"):
            case "account_created":
                created = record.account_created
                created.tenant = tenant_number(scope, scope) if scope else 0
                shares_a_wallet = not created.wallet and 0 < created.parent <= len(accounts)
                tenants.add(tenant_number(scope, accounts[created.parent - 1]) if shares_a_wallet else created.tenant)
            case "rules_set":
                account = accounts[record.rules_set.account - 1]
                if scope and account.open_reservations > MAX_HOLDS_COUNTED:
                    _refuse_new_budgets(
                        own_rules(ledger.state, account), AccountRules.FromString(record.rules_set.rules)
                    )
                if _grows(ledger.state.derivations.own_rules(account), record.rules_set):
                    tenants |= {tenant_number(scope, account), tenant_number(None, account)}
            case "adjusted" | "grant_issued" | "refunded" | "labelled":
                account = accounts[getattr(record, kind).account - 1]
                tenants |= {tenant_number(scope, account), tenant_number(None, account)} if scope else {0}
    for tenant in tenants:
        require_lasting_room(ledger, tenant)


def _grows(before: bytes, change: RulesSet) -> bool:
    """Stopping an account is how an operator deals with it, so that is never refused."""
    rules = AccountRules.FromString(change.rules)
    rules.disabled = rules.closed = False
    return rules.ByteSize() > len(before)


def _refuse_new_budgets(before: AccountRules, after: AccountRules) -> None:
    old, new = (
        [(name, budget.period, budget.models) for name, budget in rules.budgets.items()] for rules in (before, after)
    )
    if after.plan not in ("", before.plan) or any(budget not in old for budget in new):
        raise Refused(
            "OVERLOADED", f"a confined token cannot start a budget above more than {MAX_HOLDS_COUNTED:,} open holds"
        )
