"""Applies the records of a reservation's life, and of Charges."""

from libc.stdint cimport uint64_t

from quotad.codec.memory cimport text_at, text_of
from quotad.codec.messages cimport encode_Carried
from quotad.ledger.containers.numbers cimport counted
from quotad.ledger.containers.table cimport find
from quotad.ledger.state.accounts cimport wallet_of
from quotad.ledger.state.budgets cimport Spending, spending_of
from quotad.ledger.state.funds cimport available_to, purpose_of, spending_for
from quotad.ledger.state.grants cimport Claim, Purpose
from quotad.ledger.state.rates cimport Load, tokens_in
from quotad.ledger.state.reservations cimport Request
from quotad.ledger.state.rules cimport covers
from quotad.ledger.state.settlements cimport Settlement
from quotad.ledger.state.state cimport REQUEST_ID


cdef int apply_reserved(State state, const Reserved* record, int64_t time_ms) except -1:
    cdef Account level, account = state.numbered(record.account)
    cdef const Hold* hold = record.hold
    cdef Reservation reservation = add_reservation(state, state.sequence, time_ms, account, hold, False)
    level = account
    while level is not None:
        if level.rate_window is not None:
            level.rate_window.add(Load(requests=1, tokens=reservation.tokens), state.sequence, time_ms)
        if record.shadow:
            waivers = state.waivers.setdefault(level.number, {})
            waivers[record.waived_reason] = waivers.get(record.waived_reason, 0) + 1
        level = level.parent
    state.available = available_to(account, purpose_of(reservation.tariff))
    cdef Request request
    if hold.carried.request_id.size:
        request = state.add_request(REQUEST_ID, account, hold.carried.request_id, record.fingerprint)
        request.quota = hold.quota
        request.left = state.available
        request.detail = hold.carried.estimate.output_tokens
        request.marks = record.waived_reason
        reservation.request = request
    return 0


cdef int apply_extended(State state, const Extended* record, int64_t time_ms) except -1:
    cdef Reservation reservation = unsettled(state, record.reservation)
    cdef int64_t tokens_before = reservation.tokens
    count_hold(reservation, -1)
    set_hold(state, reservation, record.hold, time_ms)
    count_hold(reservation, 1)
    state.reservations.reschedule(reservation)
    return correct_tokens(state, reservation, reservation.tokens - tokens_before, time_ms)


cdef int apply_receipt(State state, const Receipt* record, int64_t time_ms) except -1:
    cdef Account account = state.numbered(record.account)
    cdef Reservation reservation = unsettled(state, record.reservation) if record.reservation else None
    cdef int64_t tokens = tokens_in(record.usage)
    cdef Purpose purpose = Purpose(text_at(NULL, 0), text_at(NULL, 0), False)
    if record.terms != NULL:
        purpose = Purpose(record.terms.model, record.terms.group, False)
    if reservation is not None:
        free_hold(state, reservation)
        correct_tokens(state, reservation, tokens - reservation.tokens, time_ms)
        if state.fleet.uncharged:
            state.fleet.uncharged.discard(record.reservation)
    spend(wallet_of(account), record.quota, record.shares, record.shares_count)

    cdef Account level = account
    while level is not None:
        count_spent(level, purpose.model, record.reservation or state.sequence, record.quota)
        if reservation is None and tokens and level.rate_window is not None:
            level.rate_window.add(Load(requests=0, tokens=tokens), state.sequence, time_ms)
        level = level.parent
    state.available = available_to(account, purpose)

    cdef Request request
    if reservation is None:
        request = state.add_request(REQUEST_ID, account, record.request_id, record.fingerprint)
        request.quota = record.quota
        request.left = state.available
        request.detail = time_ms
        request.marks = record.marks
        state.charge_order.items.append(request)
        return 0
    cdef Settlement* settlement = settle(state, reservation, record.quota)
    settlement.fingerprint = record.fingerprint
    settlement.receipt = state.sequence
    settlement.marks = record.marks
    return 0


cdef int count_spent(Account level, Text model, int64_t counted_at, int64_t quota) except -1:
    cdef Meter meter = level.meters
    cdef Spending* spending
    while meter is not None:
        spending = spending_of(meter, counted_at)
        if spending != NULL and covers(meter.models, model):
            spending.spent = counted(spending.spent, quota)
        meter = meter.next
    return 0


cdef int apply_released(State state, const Released* record, int64_t time_ms) except -1:
    cdef Reservation reservation = unsettled(state, record.reservation)
    cdef int64_t freed = 0 if reservation.expired else reservation.quota
    free_hold(state, reservation)
    correct_tokens(state, reservation, -reservation.tokens, time_ms)
    state.available = available_to(reservation.account, purpose_of(reservation.tariff))
    settle(state, reservation, freed)
    return 0


cdef int apply_expired(State state, const Expired* record, int64_t time_ms) except -1:
    cdef Reservation reservation = unsettled(state, record.reservation)
    free_hold(state, reservation)
    reservation.deadline_ms = time_ms + record.keep_ms
    return state.reservations.reschedule(reservation)


cdef int apply_forgotten(State state, const Forgotten* record) except -1:
    state.forgotten_through = max(state.forgotten_through, record.reservation)
    return state.reservations.remove(unsettled(state, record.reservation))


cdef Reservation unsettled(State state, int64_t sequence):
    cdef Reservation reservation = <Reservation>find(state.reservations.by_sequence, <uint64_t>sequence)
    if reservation is None:
        raise RuntimeError(f"reservation {sequence} is not open")
    return reservation


cdef Reservation add_reservation(
    State state, int64_t sequence, int64_t time_ms, Account account, const Hold* hold, bint expired
):
    cdef Reservation reservation = Reservation.__new__(Reservation)
    reservation.key = sequence
    reservation.account = account
    reservation.created_ms = time_ms
    reservation.expired = expired
    set_hold(state, reservation, hold, time_ms)
    state.reservations.add(reservation)
    if not expired:
        count_hold(reservation, 1)
    return reservation


cdef int set_hold(State state, Reservation reservation, const Hold* hold, int64_t time_ms) except -1:
    reservation.tariff = state.tariff_of(hold.terms)
    encode_Carried(hold.carried, state.scratch)
    reservation.carried = state.scratch.take()
    reservation.quota = hold.quota
    reservation.tokens = tokens_in(hold.carried.estimate)
    reservation.deadline_ms = time_ms + hold.ttl_ms
    return set_claims(reservation, hold.shares, hold.shares_count)


cdef int set_claims(Reservation reservation, const Share* shares, size_t share_count) except -1:
    reservation.claims = None
    cdef Claim claim
    cdef size_t index
    for index in reversed(range(share_count)):
        claim = Claim.__new__(Claim)
        claim.pot = wallet_of(reservation.account).grants.spendable_pot(shares[index].grant)
        claim.quota = shares[index].quota
        claim.next = reservation.claims
        reservation.claims = claim
    return 0


cdef int count_hold(Reservation reservation, int sign) except -1:
    """Adds a hold to, or takes it from, every total above it."""
    cdef Account level = reservation.account, wallet = wallet_of(reservation.account)
    wallet.held += sign * reservation.quota
    cdef Claim claim = reservation.claims
    while claim is not None:
        claim.pot.held += sign * claim.quota
        wallet.grants.held += sign * claim.quota
        claim = claim.next
    cdef Meter meter
    while level is not None:
        level.open_reservations += sign
        meter = level.meters
        while meter is not None:
            count_in_budget(meter, reservation, sign)
            meter = meter.next
        level = level.parent
    return 0


cdef int count_in_budget(Meter meter, Reservation reservation, int sign) except -1:
    cdef Spending* spending = spending_for(meter, reservation)
    spending.open_reservations += sign
    if covers(meter.models, text_of(reservation.tariff.model)):
        spending.held += sign * reservation.quota
    return 0


cdef int free_hold(State state, Reservation reservation) except -1:
    if reservation.expired:
        return 0
    count_hold(reservation, -1)
    reservation.expired = True
    reservation.claims = None
    if reservation.request is not None:
        state.requests.remove(reservation.request)
        reservation.request = None
    return 0


cdef int correct_tokens(State state, Reservation reservation, int64_t change, int64_t time_ms) except -1:
    cdef Account level = reservation.account
    while level is not None:
        if level.rate_window is not None:
            level.rate_window.correct(reservation.key, change, state.sequence, time_ms)
        level = level.parent
    return 0


cdef int spend(Account wallet, int64_t quota, const Share* shares, size_t share_count) except -1:
    cdef size_t index
    for index in range(share_count):
        wallet.grants.change(wallet.grants.spendable_pot(shares[index].grant), -shares[index].quota)
        quota -= shares[index].quota
    wallet.plain -= quota
    return 0


cdef Settlement* settle(State state, Reservation reservation, int64_t quota) except NULL:
    state.reservations.remove(reservation)
    return state.settlements.add(
        Settlement(
            reservation=reservation.key,
            fingerprint=0,
            receipt=0,
            quota=quota,
            reserved=reservation.quota,
            available=state.available,
            account=reservation.account.number,
            marks=0,
            next_in_bucket=0,
        )
    )
