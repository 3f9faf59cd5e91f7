"""Applies the records of credits, debits, grants and refunds."""

from libc.stdint cimport INT64_MAX, uint64_t

from quotad.codec.memory cimport Text
from quotad.codec.messages cimport Grant
from quotad.ledger.containers.numbers cimport counted
from quotad.ledger.records.apply_holds cimport spend
from quotad.ledger.state.accounts cimport balance_of, wallet_of
from quotad.ledger.state.budgets cimport Meter, Spending, spending_of
from quotad.ledger.state.grants cimport Pot
from quotad.ledger.state.memory cimport tenant_of
from quotad.ledger.state.reservations cimport Request
from quotad.ledger.state.rules cimport covers
from quotad.ledger.state.state cimport ADJUSTMENT_ID

from heapq import heappush

cdef enum:
    MAX_KEPT_POTS = 128  # For one wallet, besides those that a jump of the clock ended.


cdef Request remember_adjustment(State state, Account account, Text id, uint64_t fingerprint, int64_t quota):
    cdef Request request = state.add_request(
        ADJUSTMENT_ID, state.digest(ADJUSTMENT_ID, account.number, id), fingerprint, tenant_of(account)
    )
    request.quota = quota
    request.left = balance_of(wallet_of(account))
    return request


cdef int apply_adjusted(State state, const Adjusted* record) except -1:
    cdef Account wallet = state.numbered(record.account)
    spend(wallet, -record.quota, record.shares, record.shares_count)
    remember_adjustment(state, wallet, record.id, record.fingerprint, record.quota)
    return 0


cdef Grants grants_of(Account wallet):
    if wallet.grants is None:
        wallet.grants = Grants()
    return wallet.grants


cdef Pot pot_in(Account wallet, int64_t sequence):
    return grants_of(wallet).pots[sequence]


cdef int arrange_grants(State state, Account wallet) except -1:
    wallet.grants.arrange()
    cdef int64_t growth = wallet.grants.size() - wallet.grants.counted_bytes
    wallet.grants.counted_bytes += growth
    return state.memory.count(tenant_of(wallet), growth)


cdef int schedule_grant_end(State state, Account wallet, int64_t end_ms) except -1:
    if end_ms != INT64_MAX:
        heappush(state.grant_ends, (end_ms, wallet.number))
    return 0


cdef int64_t pay_debt(Account wallet, int64_t quota) noexcept:
    """Credit on its way to a grant pays off debt first. Returns the rest."""
    cdef int64_t paid = 0 if wallet.plain >= 0 else quota if wallet.plain <= -quota else -wallet.plain
    wallet.plain += paid
    return quota - paid


cdef int pay_debt_from_grants(Account wallet) except -1:
    """A charge can run up debt while a grant is held. What was freed since pays it, rather than lapsing."""
    cdef Pot pot
    cdef int64_t free
    for pot in grants_of(wallet).spendable:
        if wallet.plain < 0 and not pot.ended and pot.models is None and pot.groups is None:
            free = max(0, pot.remaining - pot.held)
            wallet.grants.change(pot, pay_debt(wallet, free) - free)
    return 0


cdef int apply_grant_issued(State state, const GrantIssued* record) except -1:
    cdef Account wallet = state.numbered(record.account)
    pay_debt_from_grants(wallet)
    cdef int64_t quota = pay_debt(wallet, record.grant.quota)
    if record.into:
        return wallet.grants.change(pot_in(wallet, record.into), quota)
    cdef Grant terms = record.grant[0]
    terms.quota = record.period_quota or terms.quota
    cdef Pot pot = grants_of(wallet).add(state.sequence, &terms, quota, record.end_ms)
    pot.follows, pot.by_plan = record.follows, record.by_plan
    arrange_grants(state, wallet)
    if not record.renewal:
        remember_adjustment(state, wallet, record.grant.id, record.fingerprint, record.grant.quota)
    return schedule_grant_end(state, wallet, record.end_ms)


cdef int apply_grant_amended(State state, const GrantAmended* record) except -1:
    cdef Account wallet = state.numbered(record.account)
    cdef Pot pot = pot_in(wallet, record.grant)
    if pot.end_ms != record.end_ms:
        schedule_grant_end(state, wallet, record.end_ms)
    wallet.grants.set_terms(pot, record.terms, record.end_ms)
    return arrange_grants(state, wallet)


cdef int apply_rolled_over(State state, const RolledOver* record) except -1:
    cdef Account wallet = state.numbered(record.account)
    cdef Pot pot = pot_in(wallet, record.grant)
    if record.quota > pot.rollover - pot.rolled_in:
        raise RuntimeError(f"grant {record.grant} takes more than its rollover")
    pot.rolled_in += record.quota
    wallet.grants.change(pot_in(wallet, pot.follows), -record.quota)
    return wallet.grants.change(pot, record.quota)


cdef int apply_grant_ended(State state, const GrantEnded* record) except -1:
    cdef Account wallet = state.numbered(record.account)
    if not state.node:  # All that a sidecar has not spent of a lease must lapse, to be handed back.
        pay_debt_from_grants(wallet)
    cdef Pot pot, ended = pot_in(wallet, record.grant)
    ended.ended, ended.kept, ended.interrupted = True, record.kept, record.interrupted
    if not record.interrupted:
        ended.period_ms = ended.end_ms
    cdef int later_kept = 0
    for pot in reversed(list(wallet.grants.pots.values())):
        later_kept += pot.kept and not pot.interrupted
        if pot.kept and (
            (pot.end_ms < record.forget_before_ms and pot is not ended)
            or (later_kept > MAX_KEPT_POTS and not pot.interrupted)
            or (not record.kept and pot.encoded == ended.encoded)
        ):
            pot.kept, pot.interrupted, pot.lapsed = False, False, 0
    return arrange_grants(state, wallet)


cdef int apply_lapsed(State state, const Lapsed* record) except -1:
    cdef Account wallet = state.numbered(record.account)
    cdef Pot pot = pot_in(wallet, record.grant)
    if pot.lapsed + min(record.quota, 0) < 0:
        raise RuntimeError(f"grant {record.grant} takes back more than lapsed")
    if pot.kept:
        pot.lapsed = counted(pot.lapsed, record.quota)
    return wallet.grants.change(pot, -record.quota)


cdef int apply_grant_resumed(State state, const GrantResumed* record) except -1:
    cdef Account wallet = state.numbered(record.account)
    if record.terms != NULL:
        wallet.grants.shelved.remove(record.grant)
        wallet.grants.add(record.grant, record.terms, 0, record.end_ms)
    cdef Pot pot = pot_in(wallet, record.grant)
    pot.ended = pot.kept = pot.interrupted = False
    pot.end_ms, pot.lapsed = record.end_ms, 0
    arrange_grants(state, wallet)
    if record.terms == NULL:
        pay_debt_from_grants(wallet)
    return schedule_grant_end(state, wallet, record.end_ms)


cdef int apply_grant_shelved(State state, const GrantShelved* record) except -1:
    cdef Account wallet = state.numbered(record.account)
    cdef Pot pot = grants_of(wallet).pots.pop(record.grant)
    if pot.remaining or pot.held:
        raise RuntimeError(f"grant {record.grant} is not spent")
    if wallet.grants.shelved is None:
        wallet.grants.shelved = set()
    wallet.grants.shelved.add(record.grant)
    return arrange_grants(state, wallet)


cdef int give_back(Account wallet, const Refunded* record) except -1:
    wallet.plain += record.quota - record.expired_quota - sum(
        [share.quota for share in record.shares[:record.shares_count]]
    )
    for share in record.shares[:record.shares_count]:
        grants_of(wallet).change(pot_in(wallet, share.grant), pay_debt(wallet, share.quota))
    return 0


cdef int apply_refunded(State state, const Refunded* record) except -1:
    cdef Account account = state.numbered(record.account)
    cdef Account wallet = wallet_of(account)
    if record.quota < 0:
        spend(wallet, -record.quota, record.shares, record.shares_count)
    else:
        give_back(wallet, record)
    if record.receipt not in state.refunded:
        state.memory.count(tenant_of(account), REFUND_BYTES)
    state.refunded[record.receipt] = state.refunded.get(record.receipt, 0) + record.quota
    if record.correction:
        returned = state.corrected.get(record.receipt, (0, 0))[0] + record.quota
        state.corrected[record.receipt] = (returned, record.correction.terms.price_version)
    else:
        remember_adjustment(state, account, record.id, record.fingerprint, record.quota).detail = record.expired_quota

    cdef Meter meter
    cdef Spending* spending
    while account is not None:
        meter = account.meters
        while meter is not None:
            spending = spending_of(meter, record.reservation or record.receipt)
            if spending != NULL and meter.sequence < record.receipt and covers(meter.models, record.model):
                spending.spent = counted(spending.spent, -record.quota)
            meter = meter.next
        account = account.parent
    return 0
