"""The calls of AdminService that change nothing."""

from collections import Counter

from tests.simulation.model.books import in_spending_order
from tests.simulation.model.periods import NEVER
from tests.simulation.model.prices import MAX, refuse_if
from tests.simulation.price_books import DOCUMENTS


def describe(books, account, model=None, group=None):
    wallet = account.wallet
    return {
        "name": account.name,
        "label": account.label,
        "wallet": wallet.name,
        "group": account.group,
        "balance_quota": wallet.balance,
        "held_quota": books.held(wallet),
        "available_quota": books.available(account, model, group),
        "open_reservations": len(books.holds_under(account)),
    }


def listed_pots(wallet):
    return [pot for pot in in_spending_order(wallet.pots) if pot.remaining or _renews(pot)]


def _renews(pot):
    return pot.terms.HasField("renewal") and not pot.ended


def get_account(books, request):
    account, model, group = books.account(request.account), request.model or None, request.group or None
    return {
        "account": describe(books, account, model, group),
        "grants": [_grant(books, pot) for pot in listed_pots(account.wallet)],
        "budgets": [_budget(books, level, name) for level in account.path for name in _shown(level.budgets)],
        "rates": [_rates(books, level) for level in account.path if level.window or level.rules.max_open_reservations],
        "refusal": {"reason": books.faults(account, model, group, 1, 1) - {"soft"} or ""},
        "shadow_refusals": Counter(account.waived),
    }


def _shown(budgets):
    return sorted(name for name in budgets if not budgets[name].dormant)


def _grant(books, pot):
    return {
        "grant": {"id": pot.terms.id},
        "remaining_quota": pot.remaining,
        "held_quota": min(books.held_of_pot(pot), pot.remaining),
        "end_time": 0 if pot.end_ms == NEVER else pot.end_ms,
        "ended": pot.ended,
    }


def _budget(books, level, name):
    budget = level.budgets[name]
    span = budget.spans[-1]
    return {
        "account": level.name,
        "name": name,
        "spent_quota": span.spent,
        "held_quota": min(books.held_of_budget(level, budget, span), MAX),
        "end_time": 0 if span.end_ms == NEVER else span.end_ms,
    }


def _rates(books, level):
    return {
        "account": level.name,
        "requests": level.window.requests(books.now_ms) if level.window else 0,
        "tokens": level.window.tokens(books.now_ms) if level.window else 0,
        "open_reservations": len(books.holds_under(level)),
    }


def list_accounts(books, request):
    return {"accounts": [describe(books, account) for account in books.accounts.values()]}


def list_reservations(books, request):
    holds = books.holds_under(books.account(request.under)) if request.under else books.open_holds()
    return {"reservations": [_reservation(hold) for hold in holds]}


def _reservation(hold):
    return {
        "reservation_id": hold.id,
        "account": hold.account.name,
        "request_id": hold.request.request_id,
        "model": hold.terms.model,
        "group": hold.terms.group,
        "price_version": hold.terms.version,
        "held_quota": hold.quota,
        "create_time": hold.terms.time_ms,
        "expire_time": hold.deadline_ms,
    }


def get_prices(books, request):
    version = request.version or len(books.price_books)
    refuse_if(UNKNOWN_PRICE_VERSION=version > len(books.price_books))
    return {"version": {"version": version}, "document": DOCUMENTS[books.price_books[version - 1]["name"]]}
