"""AdminService. Each function returns the fields of the right answer, or raises Refusal."""

from copy import copy
from zoneinfo import available_timezones

from quotad.v1.account_pb2 import AccountRules
from quotad.v1.plan_pb2 import Plan
from tests.simulation.model.books import expiry_ms
from tests.simulation.model.entities import Account
from tests.simulation.model.plans import put_in_effect
from tests.simulation.model.prices import Refusal, refuse_if
from tests.simulation.model.reads import describe, listed_pots
from tests.simulation.price_books import BOOK_OF

MAX_DEPTH = 8
MAX_GRANTS = 100
ZONES = available_timezones() | {""}


def create_accounts(books, request):
    before = dict(books.accounts)
    try:
        for spec in request.accounts:
            add_account(books, spec)
    except Refusal:
        books.accounts = before
        raise
    return {}


def add_account(books, spec):
    refuse_if(ACCOUNT_EXISTS=spec.name in books.accounts)
    account = books.accounts[spec.name] = _new_account(books, spec)
    return account


def _new_account(books, spec):
    above = books.account(spec.parent).path if spec.parent else []
    account = Account(spec.name, above, spec.wallet or not above, [spec.opening_quota], AccountRules())
    refuse_if(INVALID_FIELD=len(above) >= MAX_DEPTH)
    refuse_if(NO_WALLET=spec.opening_quota and not account.has_wallet)
    _set_rules(books, account, copy(spec.rules))
    return account


def set_account_template(books, request):
    if request.HasField("template"):
        _new_account(books, request.template)
    books.template = request.template if request.HasField("template") else None
    return {}


def update_account(books, request):
    account = books.account(request.account)
    rules = copy(account.own)
    for path in request.update_mask.paths:
        field, _, key = path.partition(".")
        if key in request.rules.budgets:
            rules.budgets[key].CopyFrom(request.rules.budgets[key])
        elif key:
            refuse_if(INVALID_FIELD=key not in rules.budgets)
            del rules.budgets[key]
        else:
            rules.ClearField(field)
            rules.MergeFrom(
                AccountRules(**{d.name: value for d, value in request.rules.ListFields() if d.name == field})
            )
    refuse_if(ACCOUNT_CLOSED=account.rules.closed and not rules.closed)
    old_mark = account.rules.low_balance_quota
    _set_rules(books, account, rules)
    if request.HasField("label"):
        account.label = request.label
    if rules.low_balance_quota not in (0, old_mark) and account.balance <= rules.low_balance_quota:
        books.alerts.append(("LOW_BALANCE", account.name, ""))
    return {"account": describe(books, account)}


def _set_rules(books, account, rules):
    own, plan = account.own, books.plans.get(rules.plan)
    if own.plan and not rules.plan and own.paid_until_time == rules.paid_until_time:
        rules.ClearField("paid_until_time")
    stale = {
        name
        for name, raised in rules.raises.items()
        if expiry_ms(raised) <= books.now_ms or not (name in rules.budgets or (plan and name in plan.rules.budgets))
    }
    needs_wallet = rules.credit_line_quota or rules.unlimited or rules.low_balance_quota
    refuse_if(
        NO_WALLET=not account.has_wallet
        and (needs_wallet or (plan and plan.HasField("grant") and plan.name != own.plan)),
        UNKNOWN_PLAN=rules.plan and not plan,
        UNKNOWN_GROUP=_is_unknown_group(books, rules, own),
        INVALID_FIELD=_has_bad_budget(rules)
        or (rules.HasField("paid_until_time") and not rules.plan)
        or any(raised.extra_quota <= 0 for raised in rules.raises.values())
        or any(own.raises.get(name) != rules.raises[name] for name in stale),
    )
    for name in stale:
        del rules.raises[name]
    for name, terms in rules.budgets.items():
        old = own.budgets[name].period if name in own.budgets else None
        same_grid = old and old.every == terms.period.every and not old.from_first_use
        _default_start(terms.period, old.start_time.ToMilliseconds() if same_grid else books.now_ms)
    if rules != own or account.rules is None:
        account.own = rules
        put_in_effect(books, account)


def _is_unknown_group(books, rules, before):
    return rules.group not in ("", before.group, *books.price_books[-1]["groups"])


def _has_bad_budget(rules):
    return any(budget.limit_quota < 0 or budget.period.time_zone not in ZONES for budget in rules.budgets.values())


def _default_start(period, start_ms):
    if period.HasField("every") and not (period.HasField("start_time") or period.from_first_use):
        period.start_time.FromMilliseconds(start_ms)


def set_plan(books, request):
    plan, before = copy(request.plan), books.plans.get(request.plan.name, Plan())
    has_bad_grant = plan.HasField("grant") and (plan.grant.quota <= 0 or plan.grant.renewal.time_zone not in ZONES)
    refuse_if(
        UNKNOWN_GROUP=_is_unknown_group(books, plan.rules, before.rules),
        INVALID_FIELD=_has_bad_budget(plan.rules) or has_bad_grant,
    )
    for budget in plan.rules.budgets.values():
        _default_start(budget.period, 0)
    books.plans[plan.name] = plan
    members = [account for account in books.accounts.values() if account.own.plan == plan.name]
    for account in members if plan != before else ():
        put_in_effect(books, account)
    return {"plan": {"accounts": len(members)}}


def delete_plan(books, request):
    users = [account.own for account in books.accounts.values()] + [books.template.rules if books.template else None]
    refuse_if(UNKNOWN_PLAN=request.name not in books.plans)
    refuse_if(PLAN_IN_USE=any(rules and rules.plan == request.name for rules in users))
    del books.plans[request.name]
    return {}


def credit(books, request):
    refuse_if(INVALID_FIELD=request.quota <= 0)
    wallet = _own_wallet(books, request.account)
    if first := _first_answer(wallet, request.id, request):
        return first
    refuse_if(AMOUNT_OVERFLOW=not wallet.can_gain(request.quota))
    wallet.plain.append(request.quota)
    return _remember(wallet, request.id, request)


def debit(books, request):
    refuse_if(INVALID_FIELD=request.quota <= 0)
    wallet = _own_wallet(books, request.account)
    if first := _first_answer(wallet, request.id, request):
        return first
    refuse_if(
        INSUFFICIENT_QUOTA=not request.allow_debt and request.quota > wallet.balance - books.held(wallet),
        AMOUNT_OVERFLOW=not wallet.can_lose(request.quota),
    )
    books.take(wallet, request.quota)
    return _remember(wallet, request.id, request)


def create_grant(books, request):
    wallet, terms = _own_wallet(books, request.account), copy(request.grant)
    if first := _first_answer(wallet, terms.id, request):
        return first
    refuse_if(
        INVALID_FIELD=terms.quota <= 0 or expiry_ms(terms) <= books.now_ms or terms.renewal.time_zone not in ZONES,
        AMOUNT_OVERFLOW=not wallet.can_gain(terms.quota),
        TOO_MANY_GRANTS=sum(not pot.ended for pot in listed_pots(wallet)) >= MAX_GRANTS,
    )
    _default_start(terms.renewal, books.now_ms)
    books.issue(wallet, terms)
    return _remember(wallet, terms.id, request)


def cancel_grant(books, request):
    wallet = _own_wallet(books, request.account)
    before, live = wallet.balance, [pot for pot in wallet.pots if pot.terms.id == request.id and not pot.ended]
    refuse_if(UNKNOWN_GRANT=not live)
    books.end(wallet, live[0], cancelled=True)
    return {"expired_quota": before - wallet.balance, "balance_quota": wallet.balance}


def refund(books, request):
    refuse_if(INVALID_FIELD=request.quota < 0, UNKNOWN_RECEIPT=request.receipt_id not in books.receipts)
    receipt = books.receipts[request.receipt_id]
    account, wallet = receipt.account, receipt.account.wallet
    if first := _first_answer(account, request.id, request):
        return first
    left = receipt.quota - sum(receipt.refunds)
    quota = request.quota or left
    refuse_if(REFUND_TOO_LARGE=not 0 < quota <= left, AMOUNT_OVERFLOW=not wallet.can_gain(quota))
    expired = books.give_back(receipt, quota)
    return _remember(account, request.id, request, refunded_quota=quota, expired_quota=expired)


def _own_wallet(books, name):
    account = books.account(name)
    refuse_if(NO_WALLET=not account.has_wallet)
    return account


def _first_answer(account, id, request):
    if id not in account.adjustments:
        return None
    first, answer = account.adjustments[id]
    refuse_if(REQUEST_CONFLICT=first != request)
    return answer | {"repeated": True}


def _remember(account, id, request, **more):
    answer = {"balance_quota": account.wallet.balance, "repeated": False, **more}
    account.adjustments[id] = request, answer
    return answer


def expire_reservation(books, request):
    hold = books.find_unsettled(request.reservation_id)
    if hold.state == "expired":
        return {"released_quota": 0}
    books.expire(hold)
    return {"released_quota": hold.quota}


def set_prices(books, request):
    book = BOOK_OF[request.document]
    if books.price_books[-1:] != [book]:
        refuse_if(PRICES_CHANGED=request.base_version != len(books.price_books))
        books.price_books.append(book)
    return {"version": {"version": len(books.price_books)}}
