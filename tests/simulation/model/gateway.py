"""QuotaService. Each function returns the fields of the right answer, or raises Refusal.

`seen` is the ledger's answer. Only its opaque ids are read, and its choice among reasons that are equally right.
"""

from bisect import bisect_right
from contextlib import suppress
from copy import copy

from tests.simulation.model import sessions
from tests.simulation.model.admin import add_account
from tests.simulation.model.entities import ChargeId, Hold, Receipt, allows
from tests.simulation.model.prices import MAX, Refusal, refuse_if
from tests.simulation.model.window import tokens_in

MAX_TTL_MS = 7 * 24 * 3_600_000


def reserve(books, request, seen):
    ttl_ms, estimate = _ttl_ms(request) or books.limits.default_ttl_ms, request.estimate
    refuse_if(INVALID_FIELD=not request.model or (request.fit_output and not estimate.output_tokens))
    account = _find_or_create(books, request, estimate)
    if first := _first_answer(books, account, request):
        return first
    refuse_if(OVERLOADED=len(books.in_memory()) >= books.limits.max_reservations)
    terms, session = books.terms_for(account, request.model, request.group, books.now_ms), request.session
    quota = books.hold_for(terms, estimate)
    if request.fit_output and not account.in_shadow:
        estimate = _fitted(books, terms, estimate, books.available(account, terms.model, terms.group, session))
        quota = books.hold_for(terms, estimate)
    faults = books.faults(account, terms.model, terms.group, quota, tokens_in(estimate), None, session)
    waived = faults - {"soft"}
    if waived and not account.in_shadow:
        raise Refusal(*waived)
    refuse_if(AMOUNT_OVERFLOW=books.held(account.wallet) + quota > MAX)

    shares = books.shares_for(account.wallet, quota, terms.model, terms.group)
    hold = Hold(seen.reservation_id, account, request, terms, estimate, quota, shares, books.now_ms + ttl_ms)
    assert hold.id not in books.holds, "a reservation id was issued twice"
    books.holds[hold.id], hold.channel = hold, request.channel
    books.unsettled.append(hold)
    sessions.use(books, account, session)
    for level in account.path:
        level.waived += [seen.waived_reason] if waived else []
        for budget in level.budgets.values():
            budget.taken_in[hold] = budget.spans[-1]
        if level.window:
            level.window.add(books.now_ms, tokens_in(estimate), hold)
    answer = {
        "reservation_id": hold.id,
        "held_quota": quota,
        "available_quota": books.available(account, terms.model, terms.group, session),
        "max_output_tokens": estimate.output_tokens,
    }
    hold.answer = answer | {"waived_reason": seen.waived_reason}
    return answer | {"waived_reason": waived or ("BUDGET_EXCEEDED" if faults else "")}


def _fitted(books, terms, estimate, available):
    def with_output(tokens):
        smaller = copy(estimate)
        smaller.output_tokens = tokens
        return smaller

    if books.hold_for(terms, estimate) <= max(available, 0):
        return estimate
    choices = range(1, estimate.output_tokens)
    tokens = bisect_right(choices, available, key=lambda tokens: books.hold_for(terms, with_output(tokens)))
    return with_output(tokens) if tokens else estimate


def extend(books, request, seen):
    ttl_ms, hold = _ttl_ms(request), books.find_unsettled(request.reservation_id)
    refuse_if(RESERVATION_EXPIRED=hold.state != "open")
    account, estimate = hold.account, request.estimate if request.HasField("estimate") else hold.estimate
    terms = _pinned_terms(books, hold, request.model or hold.terms.model, request.group or hold.terms.group, estimate)
    quota = books.hold_for(terms, estimate)
    needs_money = (terms.model, terms.group) != (hold.terms.model, hold.terms.group) or quota > hold.quota
    if not needs_money and (quota, tokens_in(estimate)) <= (hold.quota, tokens_in(hold.estimate)):
        terms, quota, estimate = hold.terms, hold.quota, hold.estimate
    more_tokens = tokens_in(estimate) - tokens_in(hold.estimate)
    session = hold.request.session
    faults = books.faults(account, terms.model, terms.group, quota * needs_money, more_tokens, hold, session) - {"soft"}
    if faults and not account.in_shadow:
        raise Refusal(*faults)
    refuse_if(AMOUNT_OVERFLOW=books.held(account.wallet) - hold.quota + quota > MAX)

    books.count_tokens(hold, tokens_in(estimate))
    hold.extended, hold.channel = True, request.channel or hold.channel
    if _use_of(terms) != _use_of(hold.terms) and _use_of(hold.terms) not in map(_use_of, hold.former_terms):
        hold.former_terms = [*hold.former_terms[:7], hold.terms]
    with books.falling(account.wallet):
        hold.shares = books.shares_for(account.wallet, quota, terms.model, terms.group, hold)
        hold.terms, hold.quota, hold.estimate = terms, quota, estimate
    hold.deadline_ms = max(hold.deadline_ms, books.now_ms + ttl_ms)
    return {
        "held_quota": quota,
        "available_quota": books.available(account, terms.model, terms.group, session),
        "expire_time": hold.deadline_ms,
    }


def commit(books, request, seen):
    refuse_if(INVALID_FIELD=not request.HasField("usage"))
    if first := _first_settlement(books, request):
        return first
    hold = books.find_unsettled(request.reservation_id)
    terms, repriced = _used_terms(books, hold, request)
    quota = books.cost(terms, request.usage)
    marks = ["late"] * (hold.state == "expired") + ["repriced"] * repriced + _stated_marks(request)
    answer = _book(books, hold.account, quota, terms, request.usage, hold, seen.receipt_id, hold.request.session)
    books.buy(request.channel or hold.channel, terms, request.usage, quota)
    books.count_tokens(hold, tokens_in(request.usage))
    return _settle(books, hold, request, answer | {"adjustment_quota": quota - hold.quota, "marks": marks})


def release(books, request, seen):
    if first := _first_settlement(books, request):
        return first
    hold = books.find_unsettled(request.reservation_id)
    freed = hold.quota if hold.state == "open" else 0
    session = hold.request.session
    if hold.state == "open" or (hold.account, session.id) in books.sessions:
        sessions.use(books, hold.account, session, expired=-(hold.state == "expired"))
    else:
        session = None
    with books.falling(hold.account.wallet):
        hold.state = "settled"
    books.count_tokens(hold, 0)
    available = books.available_on_settling(hold.account, hold.terms.model, hold.terms.group, session)
    return _settle(books, hold, request, {"released_quota": freed, "available_quota": available})


def charge(books, request, seen):
    is_flat, flat = request.HasField("flat"), request.flat
    is_whole = flat.quota > 0 and not request.model if is_flat else request.model
    refuse_if(WRONG_LEDGER=request.ledger_id)
    refuse_if(INVALID_FIELD=not (request.request_id and request.WhichOneof("used") and is_whole))
    account = _find_or_create(books, request, request.usage)
    if first := _first_answer(books, account, request):
        return first
    if request.HasField("age"):
        age_ms = request.age.ToMilliseconds()
        refuse_if(CHARGE_TOO_OLD=age_ms >= books.limits.charge_id_ms or books.now_ms - age_ms <= books.ids_forgotten_ms)
    refuse_if(OVERLOADED=len(books.charge_ids) >= books.limits.max_charge_ids)
    if is_flat:
        answer = _book(books, account, flat.quota, None, None, None, seen.receipt_id, request.session)
    else:
        terms = books.terms_for(account, request.model, request.group, books.now_ms)
        quota = books.cost(terms, request.usage)
        answer = _book(books, account, quota, terms, request.usage, None, seen.receipt_id, request.session)
    books.buy(request.channel, None if is_flat else terms, request.usage, answer["charged_quota"])
    for level in account.path:
        if level.window and tokens_in(request.usage):
            level.window.add(books.now_ms, tokens_in(request.usage))
    books.charge_ids[account, request.request_id] = ChargeId(_content(request), answer)
    books.bunch(books.id_bunches, books.limits.charge_id_ms // 8, (account, request.request_id))
    return answer


def _book(books, account, quota, terms, usage, hold, receipt_id, session):
    wallet, (model, group) = account.wallet, (terms.model, terms.group) if terms else ("", "")
    refuse_if(AMOUNT_OVERFLOW=not wallet.can_lose(quota))
    assert receipt_id not in books.receipts, "a receipt id was issued twice"
    sessions.use(books, account, session, quota, -bool(hold and hold.state == "expired"))
    with books.falling(wallet):
        if hold:
            hold.state = "settled"
        shares = books.pay(wallet, quota, model, group, hold)
    receipt = books.receipts[receipt_id] = Receipt(account, quota, shares, [], terms, usage)
    for level in account.path:
        for name, budget in level.budgets.items():
            if allows(budget.terms.models, model):
                receipt.spans.append(span := budget.span_of(hold))
                span.moves.append(quota)
                if span is budget.spans[-1] and not budget.dormant:
                    books.alerts += [(kind, level.name, name) for kind in _lines_crossed(budget.terms, span, quota)]
    available = books.available_on_settling(account, model, group, session)
    return {"charged_quota": quota, "available_quota": available, "receipt_id": receipt_id}


def _lines_crossed(budget, span, quota):
    limit = budget.limit_quota
    thresholds = [-(-limit * percent // 100) for percent in {budget.alert_percent or 80, *budget.more_alert_percents}]
    lines = [(line, "BUDGET_THRESHOLD") for line in thresholds if line < limit] + [(limit, "BUDGET_SPENT")]
    return [kind for line, kind in lines if span.spent - quota < line <= span.spent]


def _use_of(terms):
    return terms.model, terms.group


def _stated_marks(request):
    return ["truncated"] * any(len(value) > 256 for value in request.tags.values()) + ["estimated"] * request.estimated


def _used_terms(books, hold, request):
    """A model and group keep the prices that the hold had for them. Returns the terms, and whether they are others."""
    assumed = [*hold.former_terms, hold.terms][0 if request.ignore_extends else -1]
    use = request.model or assumed.model, request.group or assumed.group
    had = next((terms for terms in [hold.terms, *hold.former_terms] if _use_of(terms) == use), None)
    with suppress(Refusal):
        if had:
            books.cost(had, request.usage)
            return had, False
    terms = _pinned_terms(books, hold, *use, request.usage)
    return terms, terms.version != (had or hold.terms).version


def _pinned_terms(books, hold, model, group, usage):
    """The hold's price version or, if that cannot price the usage, the current one."""
    try:
        terms = hold.terms
        if (model, group) != (terms.model, terms.group):
            terms = books.terms_for(hold.account, model, group, terms.time_ms, terms.version)
        books.cost(terms, usage)
    except Refusal:
        if hold.terms.version == len(books.price_books):
            raise
        return books.terms_for(hold.account, model, group, hold.terms.time_ms)
    return terms


def _settle(books, hold, request, answer):
    hold.settled_by, hold.settled_answer = _content(request), answer
    books.unsettled.remove(hold)
    books.remembered = [*books.remembered, hold][-books.limits.remembered_settlements :]
    return answer


def _first_settlement(books, request):
    hold = books.holds.get(request.reservation_id)
    if hold not in books.remembered:
        return None
    refuse_if(SETTLEMENT_CONFLICT=hold.settled_by != _content(request))
    return hold.settled_answer


def _first_answer(books, account, request):
    """Reserves and Charges draw their ids from one stock."""
    if not request.request_id:
        return None
    holds = [h for h in books.open_holds() if h.account is account and h.request.request_id == request.request_id]
    first = holds[0] if holds else books.charge_ids.get((account, request.request_id))
    refuse_if(REQUEST_CONFLICT=first and first.request != _content(request))
    return first and first.answer


def _content(request):
    request = copy(request)
    for field in {"itemise", "age"} & set(request.DESCRIPTOR.fields_by_name):
        request.ClearField(field)
    return request


def _find_or_create(books, request, usage):
    if request.account in books.accounts or books.template is None:
        return books.account(request.account)
    if request.model:
        books.cost(books.terms_for(None, request.model, request.group, books.now_ms), usage)
    spec = copy(books.template)
    spec.name = request.account
    return add_account(books, spec)


def _ttl_ms(request):
    ttl_ms = request.ttl.ToMilliseconds()
    refuse_if(INVALID_FIELD=not 0 <= ttl_ms <= MAX_TTL_MS)
    return ttl_ms
