"""Describes accounts in the form that an import takes."""

from collections import defaultdict
from collections.abc import Iterator

from quotad.admin.actor import Actor
from quotad.admin.descriptions import grant_standings, page_of_accounts
from quotad.ledger.commands import upkeep
from quotad.ledger.commands.plans import own_rules
from quotad.ledger.state.accounts import Account
from quotad.v1.account_pb2 import AccountRules
from quotad.v1.account_transfer_pb2 import ExportAccountsRequest, ExportAccountsResponse, PortableAccount
from quotad.v1.admin_pb2 import ListAccountsRequest


def export_accounts(actor: Actor, request: ExportAccountsRequest) -> ExportAccountsResponse:
    listing = ListAccountsRequest(under=request.under, page_size=request.page_size, page_token=request.page_token)
    accounts, token = page_of_accounts(actor, listing)
    response = ExportAccountsResponse(next_page_token=token)
    omitted = defaultdict(list)
    for account in accounts:
        upkeep.refresh(actor.ledger, account)
        portable = response.accounts.add(name=account.name.decode(), wallet=account.has_wallet)
        for what in _describe(actor, account, portable):
            omitted[what].append(portable.name)
    for what, names in omitted.items():
        response.omissions.add(what=what, accounts=dict.fromkeys(names))
    return response


def spent_by_budget(account: Account) -> dict[str, int]:
    spent, meter = {}, account.meters
    while meter is not None:
        spent[meter.name.decode()] = meter.spent
        meter = meter.next
    return spent


def _describe(actor: Actor, account: Account, portable: PortableAccount) -> Iterator[str]:
    """Fills in `portable`, and yields what it cannot hold."""
    if account.parent:
        portable.parent = account.parent.name.decode()
    rules: AccountRules = portable.rules
    rules.MergeFrom(own_rules(actor.state, account))
    if label := actor.state.directory.label(account.number):
        portable.label = label.decode()
    if rules.plan:
        yield "what a plan has given, and what was spent of it"
    if any(raised.expire_time.ToMilliseconds() > actor.ledger.now_ms for raised in rules.raises.values()):
        yield "raises of budgets"
    rules.ClearField("raises")
    for name, spent in spent_by_budget(account).items():
        if name not in rules.budgets:
            continue
        budget = rules.budgets[name]
        if not budget.HasField("period"):
            budget.limit_quota = max(0, budget.limit_quota - spent)
        elif spent:
            yield "what a budget has spent in its current period"
    if account.has_wallet:
        portable.balance_quota = account.plain
        if account.grants:
            portable.grants.extend(each for each in grant_standings(account, with_plan=False) if not each.ended)
        if account.held:
            yield "open holds"
