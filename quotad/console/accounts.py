"""The account page: what an account has, and what limits it."""

from quotad.console.visit import Json, Visit
from quotad.v1.account_pb2 import Account, BudgetStanding, GrantStanding, Reservation
from quotad.v1.admin_pb2 import GetAccountRequest, ListAccountsRequest, ListReservationsRequest
from quotad.wording import accounts as wording
from quotad.wording.values import UNLIMITED, aligned_dollars, dollars, printable, time_text

PAGE_SIZE = 50
HOLDS_SHOWN = 20
MAX_SCANS = 200
FULL = 1000  # Lengths are whole thousandths.


def amount(label: str, quota: int) -> tuple[str, str, str]:
    return (label, "unlimited", "") if quota == UNLIMITED else (label, dollars(quota), f"{quota:,} points")


def share(part: int, whole: int) -> int:
    return min(FULL, max(0, -(-FULL * part // whole))) if whole > 0 else 0


async def listing(visit: Visit) -> Json:
    request = ListAccountsRequest(under=visit.text("under"), page_size=PAGE_SIZE, page_token=visit.text("page"))
    accounts: list[Account] = []
    for _ in range(MAX_SCANS):  # A page of the daemon's may be short or empty without being the last.
        listed = await visit.call("ListAccounts", request)
        accounts += listed.accounts
        request.page_token = listed.next_page_token
        if len(accounts) >= PAGE_SIZE or not listed.next_page_token:
            break
    return {"rows": list(map(_row, accounts)), "next_page": listed.next_page_token}


async def standing(visit: Visit) -> Json:
    name = visit.text("name")
    got = await visit.call("GetAccount", GetAccountRequest(account=name))
    account = got.account
    in_wallet = [amount("Balance", account.balance_quota), amount("Held", account.held_quota)]
    return {
        "title": printable(account.name),
        "parent": account.parent,
        "group": account.group,
        "about": printable(_about(account)),
        "refusal": printable(got.refusal.message),
        "figures": [amount("Available", account.available_quota), *(in_wallet if account.wallet else [])],
        "open_holds": f"{account.open_reservations:,}",
        "holds": await _holds(visit, account),
        "grants": list(map(_grant, got.grants)),
        "budgets": [_budget(account, budget) for budget in got.budgets],
        "rules": list(map(printable, [*wording.rules(account.rules), *map(wording.rate, got.rates)])),
    }


def _about(account: Account) -> str:
    wallet = f"the wallet of {account.wallet}" if account.wallet else "a wallet above this token's subtree"
    spends = "Has its own wallet" if account.wallet == account.name else f"Spends from {wallet}"
    return f"{spends}, in group {account.group}."


def _row(account: Account) -> Json:
    return {
        "name": account.name,
        "title": printable(account.name),
        "group": printable(account.group),
        "state": wording.state(account.rules),
        "wallet": "its own" if account.wallet == account.name else printable(account.wallet),
        "balance": aligned_dollars(account.balance_quota) if account.wallet == account.name else "",
        "available": "unlimited" if account.available_quota == UNLIMITED else aligned_dollars(account.available_quota),
    }


def _grant(standing: GrantStanding) -> Json:
    left, *facts = map(printable, wording.grant_facts(standing, dollars))
    return {
        "name": printable(standing.grant.id),
        "text": left,
        "note": "; ".join(facts),
        "share": share(standing.remaining_quota, standing.grant.quota),
    }


def _budget(account: Account, standing: BudgetStanding) -> Json:
    restart = f"; starts again at {time_text(standing.end_time)}" if standing.HasField("end_time") else ""
    return {
        "name": printable(standing.name + f" (of {standing.account})" * (standing.account != account.name)),
        "text": printable(f"{dollars(standing.spent_quota)} spent of {wording.budget(standing.budget, dollars)}"),
        "note": f"{dollars(standing.held_quota)} held{restart}",
        "share": share(standing.spent_quota + standing.held_quota, standing.budget.limit_quota),
    }


async def _holds(visit: Visit, account: Account) -> list[list[str]]:
    request = ListReservationsRequest(under=account.name, page_size=HOLDS_SHOWN)
    holds: list[Reservation] = []
    for _ in range(MAX_SCANS if account.open_reservations else 0):
        listed = await visit.call("ListReservations", request)
        holds += listed.reservations
        request.page_token = listed.next_page_token
        if len(holds) >= min(HOLDS_SHOWN, account.open_reservations) or not listed.next_page_token:
            break
    return [
        [printable(hold.account), printable(hold.model), time_text(hold.expire_time), aligned_dollars(hold.held_quota)]
        for hold in holds[:HOLDS_SHOWN]
    ]
