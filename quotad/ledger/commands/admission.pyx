"""Checks a hold against every rule at and above its account, and says which one refuses it.

`own` is the reservation being extended, or None for a new one.
"""

from libc.stdint cimport INT64_MAX

from quotad.codec.memory cimport Buffer, text_of
from quotad.codec.messages cimport (
    ERROR_REASON_ACCOUNT_CLOSED,
    ERROR_REASON_ACCOUNT_DISABLED,
    ERROR_REASON_ACCOUNT_EXPIRED,
    ERROR_REASON_AMOUNT_OVERFLOW,
    ERROR_REASON_BUDGET_EXCEEDED,
    ERROR_REASON_GROUP_NOT_ALLOWED,
    ERROR_REASON_INSUFFICIENT_QUOTA,
    ERROR_REASON_MODEL_NOT_ALLOWED,
    ERROR_REASON_RATE_LIMITED,
    encode_Status,
)
from quotad.codec.refusal cimport Refusal
from quotad.ledger.containers.numbers cimport clamped, fits, int128
from quotad.ledger.ledger cimport refused
from quotad.ledger.state.accounts cimport is_within, name_of, wallet_of
from quotad.ledger.state.budgets cimport Meter, Spending
from quotad.ledger.state.funds cimport headroom, spending_for
from quotad.ledger.state.rates cimport Load
from quotad.ledger.state.rules cimport Rules, covers

cdef enum:
    # Nobody knows when an open reservation will settle.
    OPEN_RESERVATIONS_RETRY_MS = 1000


cdef bint admits(Ledger ledger, Account account, Demand demand, Headroom room, Reservation own) except -1:
    """Lasting refusals come first, so that a caller is not told to wait for something that waiting will not mend."""
    cdef Account level = account
    while level is not None:
        if level.rules.restricts and not is_allowed(ledger, level, demand.purpose):
            return refused_at(ledger, level)
        level = level.parent
    if demand.quota > max(room.quota, 0):
        refuse_money(ledger, demand.quota, room, own)
        return refused_at(ledger, <Account>room.account)
    level = account
    while level is not None:
        if level.rate_window is not None and not within_rates(ledger, level, demand.tokens, own):
            return refused_at(ledger, level)
        if own is None and 0 < level.rules.max_open_reservations <= level.open_reservations:
            refused(
                ledger.refusal.start(
                    ERROR_REASON_RATE_LIMITED, "account {account} has {open} open reservations, and may have {limit}"
                )
                .text(name_of(level))
                .number(level.open_reservations)
                .number(level.rules.max_open_reservations)
                .retry_after(OPEN_RESERVATIONS_RETRY_MS)
            )
            return refused_at(ledger, level)
        level = level.parent
    return True


cdef bint refused_at(Ledger ledger, Account level) except -1:
    """Ends a refusal that is about `level`. Of one above its subtree, a token learns only the reason and the wait."""
    if is_within(level, ledger.scope):
        return False
    cdef Refusal refusal = ledger.refusal
    cdef bint has_delay = refusal.built.retry_delay != NULL
    refusal.start(refusal.reason, "an account above {account} refuses this").text(name_of(ledger.scope))
    if has_delay:
        refusal.built.retry_delay = &refusal.retry_delay
    return False


cdef bint is_allowed(Ledger ledger, Account level, Purpose purpose) except -1:
    cdef Rules rules = level.rules
    cdef Refusal refusal = ledger.refusal
    if rules.closed:
        refusal.start(ERROR_REASON_ACCOUNT_CLOSED, "account {account} is closed")
    elif rules.disabled:
        refusal.start(ERROR_REASON_ACCOUNT_DISABLED, "account {account} is disabled")
    elif rules.expire_ms <= ledger.now_ms:
        refusal.start(ERROR_REASON_ACCOUNT_EXPIRED, "account {account} has expired")
    elif purpose.model.size and not covers(rules.allowed_models, purpose.model):
        refusal.start(ERROR_REASON_MODEL_NOT_ALLOWED, "model {model} is not allowed on account {account}")
        refusal.text(purpose.model)
    elif purpose.group.size and not covers(rules.allowed_groups, purpose.group):
        refusal.start(ERROR_REASON_GROUP_NOT_ALLOWED, "group {group} is not allowed on account {account}")
        refusal.text(purpose.group)
    else:
        return True
    return refused(refusal.text(name_of(level)))


cdef bint refuse_money(Ledger ledger, int64_t needed, Headroom room, Reservation own) except -1:
    cdef Account account = <Account>room.account
    if room.session != NULL:
        return refused(
            ledger.refusal.start(
                ERROR_REASON_BUDGET_EXCEEDED,
                "session {session} of account {account} needs {needed}, and has {available} available of {limit}: "
                "{spent} spent and {held} held",
            )
            .text(room.session.id)
            .text(name_of(account))
            .number(needed)
            .number(room.quota)
            .number(room.session.limit)
            .number(room.session.spent)
            .number(room.session.held)
        )
    if room.meter == NULL:
        return refused(
            ledger.refusal.start(
                ERROR_REASON_INSUFFICIENT_QUOTA,
                "account {account} needs {needed}, and has {available} available and {held} held",
            )
            .text(name_of(account))
            .number(needed)
            .number(room.quota)
            .number(account.held)
        )
    cdef Meter meter = <Meter>room.meter
    cdef const Spending* spending = spending_for(meter, own)
    cdef Refusal refusal = ledger.refusal.start(
        ERROR_REASON_BUDGET_EXCEEDED,
        "budget {budget} of account {account} needs {needed}, and has {available} available of {limit}: "
        "{spent} spent and {held} held",
    )
    refusal.text(text_of(meter.name)).text(name_of(account)).number(needed).number(room.quota)
    refusal.number(meter.limit).number(spending.spent).number(clamped(spending.held))
    if own is None and spending.end_ms != INT64_MAX and needed <= meter.limit:
        refusal.retry_after(spending.end_ms - ledger.now_ms)
    return False


cdef bint within_rates(Ledger ledger, Account level, int64_t tokens, Reservation own) except -1:
    cdef Rules rules = level.rules
    cdef Load load = level.rate_window.load(ledger.now_ms)
    cdef Load excess = Load(requests=0, tokens=0)
    if rules.requests_per_minute and own is None:
        excess.requests = load.requests + 1 - rules.requests_per_minute
    if rules.tokens_per_minute and (own is None or tokens > 0):
        excess.tokens = load.tokens + tokens - rules.tokens_per_minute
    if excess.requests <= 0 and excess.tokens <= 0:
        return True

    cdef Refusal refusal = ledger.refusal
    if excess.tokens > 0:
        refusal.start(
            ERROR_REASON_RATE_LIMITED,
            "account {account} needs {needed} tokens, and has used {tokens} of its {limit} a minute",
        )
        refusal.text(name_of(level)).number(tokens).number(load.tokens).number(rules.tokens_per_minute)
    else:
        refusal.start(ERROR_REASON_RATE_LIMITED, "account {account} has made {requests} of its {limit} calls a minute")
        refusal.text(name_of(level)).number(load.requests).number(rules.requests_per_minute)
    if excess.tokens <= load.tokens:
        refusal.retry_after(level.rate_window.wait_ms(excess, ledger.now_ms))
    return False


cdef bint in_shadow(Account account) noexcept:
    while account is not None and not account.rules.shadow:
        account = account.parent
    return account is not None


cdef bint can_hold(Ledger ledger, Account account, int64_t more) except -1:
    """Only an unlimited wallet, a credit line or shadow mode can get this far."""
    cdef Account wallet = wallet_of(account)
    return fits(<int128>wallet.held + more) or refused(
        ledger.refusal.start(ERROR_REASON_AMOUNT_OVERFLOW, "the holds of account {account} would overflow")
        .text(name_of(wallet if is_within(wallet, ledger.scope) else account))
    )


def standing(Ledger ledger not None, Account account not None, bytes model not None, bytes group not None):
    """What is available; the account and meter (or None) that set it; and the Status, if any, of holding 1 point."""
    cdef Demand demand = Demand(Purpose(text_of(model), text_of(group), True), 1, 1)
    cdef Headroom room = headroom(account, demand.purpose, None)
    cdef Buffer status = ledger.scratch
    if not admits(ledger, account, demand, room, None):
        encode_Status(ledger.refusal.status(), status)
    return room.quota, <object>room.account, None if room.meter == NULL else <object>room.meter, status.take()
