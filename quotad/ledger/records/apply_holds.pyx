"""Applies the records of a reservation's life, and of Charges."""

from libc.stdint cimport uint32_t

from quotad.codec.memory cimport contents, text_at, text_of
from quotad.codec.messages cimport encode_Carried
from quotad.ledger.containers.numbers cimport counted
from quotad.ledger.containers.siphash cimport Digest
from quotad.ledger.records.apply_generations cimport add_id, add_whole_id, note_released, shelve, unshelve
from quotad.ledger.records.apply_sessions cimport (
    EXPIRED,
    OPENED,
    RELEASED,
    REOPENED,
    change_session,
    charge_session,
)
from quotad.ledger.state.accounts cimport wallet_of
from quotad.ledger.state.budgets cimport Spending, spending_of
from quotad.ledger.state.funds cimport available_to, purpose_of, spending_for
from quotad.ledger.state.grants cimport Claim, Purpose
from quotad.ledger.state.memory cimport tenant_of
from quotad.ledger.state.rates cimport Load, size_of_window, tokens_in
from quotad.ledger.state.reservations cimport Request, first_answer, tokens_of
from quotad.ledger.state.rules cimport covers
from quotad.ledger.state.sessions cimport Session, within_session
from quotad.ledger.state.settlements cimport Settlement
from quotad.ledger.state.state cimport REQUEST_ID, tracks_outcomes


cdef int apply_reserved(State state, const Reserved* record, int64_t time_ms) except -1:
    cdef Account level, account = state.numbered(record.account)
    cdef const Hold* hold = record.hold
    cdef Reservation reservation = new_reservation(state, state.sequence, time_ms, account, hold)
    reservation.tenant = record.tenant or reservation.tenant
    reservation.deadline_ms -= state.timeline.skew_ms
    reservation.as_reserved = tracks_outcomes(state)
    count_hold(reservation, 1)
    level = account
    while level is not None:
        if level.rate_window is not None:
            add_load(state, level, Load(requests=1, tokens=tokens_in(hold.carried.estimate)), time_ms)
        if record.shadow:
            waivers = state.waivers.setdefault(level.number, {})
            waivers[record.waived_reason] = waivers.get(record.waived_reason, 0) + 1
        level = level.parent
    cdef Session session = change_session(state, reservation, OPENED) if hold.carried.session else None
    state.available = within_session(available_to(account, purpose_of(reservation.tariff)), session)
    if hold.carried.request_id.size:
        reservation.has_id = True
        reservation.id_hash = <uint32_t>state.digest(REQUEST_ID, account.number, hold.carried.request_id).low
        reservation.first.fingerprint, reservation.first.left = record.fingerprint, state.available
        reservation.first.waived_reason = record.waived_reason
    return state.reservations.add(reservation, hold.ttl_ms)


cdef int apply_extended(State state, const Extended* record, int64_t time_ms) except -1:
    cdef Reservation reservation = unsettled(state, record.reservation)
    correct_tokens(state, reservation, tokens_in(record.hold.carried.estimate), time_ms)
    if reservation.has_id:
        reservation.first = first_answer(reservation)
    count_hold(reservation, -1)
    change_session(state, reservation, RELEASED)
    set_hold(state, reservation, record.hold, time_ms - state.timeline.skew_ms)
    reservation.as_reserved = False
    change_session(state, reservation, OPENED)
    count_hold(reservation, 1)
    return state.reservations.update(reservation)


cdef int apply_receipt(State state, const Receipt* record, int64_t time_ms) except -1:
    cdef Account account = state.numbered(record.account)
    cdef Reservation reservation = unsettled(state, record.reservation) if record.reservation else None
    cdef int64_t tokens = tokens_in(record.usage)
    cdef Purpose purpose = Purpose(text_at(NULL, 0), text_at(NULL, 0), False)
    if record.terms != NULL:
        purpose = Purpose(record.terms.model, record.terms.group, False)
    cdef Session session = None
    if record.session.size:
        tenant = (record.tenant or tenant_of(account)) if reservation is None else reservation.tenant
        session = charge_session(state, record, reservation, tenant)
    if reservation is not None:
        free_hold(reservation)
        correct_tokens(state, reservation, tokens, time_ms)
        if state.fleet.uncharged:
            state.fleet.uncharged.discard(record.reservation)
    spend(wallet_of(account), record.quota, record.shares, record.shares_count)

    cdef Account level = account
    while level is not None:
        count_spent(level, purpose.model, record.reservation or state.sequence, record.quota)
        if reservation is None and tokens and level.rate_window is not None:
            add_load(state, level, Load(requests=0, tokens=tokens), time_ms)
        level = level.parent
    state.available = within_session(available_to(account, purpose), session)

    if reservation is None:
        return remember_charge(state, account, record, time_ms - state.timeline.skew_ms)
    cdef Settlement* settlement = settle(state, reservation, record.quota)
    settlement.fingerprint = record.fingerprint
    settlement.receipt = state.sequence
    settlement.marks = record.marks
    return 0


cdef int remember_charge(State state, Account account, const Receipt* record, int64_t steady_ms) except -1:
    cdef Digest id = state.digest(REQUEST_ID, account.number, record.request_id)
    cdef uint32_t tenant = record.tenant or tenant_of(account)
    if record.in_generation:
        return add_id(state, id, tenant, steady_ms)
    add_whole_id(state, id, tenant, steady_ms)
    cdef Request request = state.charge_order.items[-1]
    request.fingerprint, request.quota, request.marks = record.fingerprint, record.quota, record.marks
    request.left = state.available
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
    cdef Session session = change_session(state, reservation, RELEASED)
    free_hold(reservation)
    correct_tokens(state, reservation, 0, time_ms)
    state.available = within_session(available_to(reservation.account, purpose_of(reservation.tariff)), session)
    settle(state, reservation, freed)
    return note_released(state, record.reservation)


cdef int apply_expired(State state, const Expired* record, int64_t time_ms) except -1:
    cdef Reservation reservation = unsettled(state, record.reservation)
    cdef int64_t steady_ms = time_ms - state.timeline.skew_ms
    change_session(state, reservation, EXPIRED)
    free_hold(reservation)
    if record.shelved:
        return shelve(state, reservation, steady_ms)
    reservation.deadline_ms, reservation.suspended = steady_ms + record.keep_ms, record.suspended
    return state.reservations.update(reservation)


cdef int apply_revived(State state, const Revived* record) except -1:
    cdef Account account = state.numbered(record.account)
    cdef Reservation reservation = new_reservation(state, record.reservation, record.time_ms, account, record.hold)
    reservation.expired = True
    unshelve(state, record.reservation)
    return state.reservations.add(reservation, 0)


cdef int apply_reopened(State state, const Reopened* record) except -1:
    cdef Reservation reservation = unsettled(state, record.reservation)
    if not reservation.suspended:
        raise RuntimeError(f"reservation {record.reservation} is not suspended")
    change_session(state, reservation, REOPENED)
    reservation.expired = reservation.suspended = False
    set_claims(reservation, record.shares, record.shares_count)
    count_hold(reservation, 1)
    return state.reservations.update(reservation)


cdef int apply_forgotten(State state, const Forgotten* record) except -1:
    state.forgotten_through = max(state.forgotten_through, record.reservation)
    return state.reservations.remove(unsettled(state, record.reservation))


cdef Reservation unsettled(State state, int64_t sequence):
    cdef Reservation reservation = state.reservations.find(sequence)
    if reservation is None:
        raise RuntimeError(f"reservation {sequence} is not open")
    return reservation


cdef Reservation new_reservation(State state, int64_t sequence, int64_t time_ms, Account account, const Hold* hold):
    """It is neither counted nor kept yet, and borrows from `state.scratch`."""
    cdef Reservation reservation = Reservation.__new__(Reservation)
    reservation.key = sequence
    reservation.account = account
    reservation.tenant = tenant_of(account)
    reservation.created_ms = time_ms
    reservation.first.output_tokens = -1
    set_hold(state, reservation, hold, time_ms)
    return reservation


cdef int set_hold(State state, Reservation reservation, const Hold* hold, int64_t time_ms) except -1:
    reservation.tariff = state.tariff_of(hold.terms)
    encode_Carried(hold.carried, state.scratch)
    reservation.encoded_carried = contents(state.scratch)
    state.scratch.size = 0
    reservation.quota = hold.quota
    reservation.deadline_ms = time_ms + hold.ttl_ms
    return set_claims(reservation, hold.shares, hold.shares_count)


cdef int set_claims(Reservation reservation, const Share* shares, size_t share_count) except -1:
    reservation.claims = None
    cdef Claim claim
    cdef size_t index
    for index in reversed(range(share_count)):
        claim = Claim.__new__(Claim)
        claim.pot = wallet_of(reservation.account).grants.pot_at(shares[index].grant)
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
        if reservation.is_lease:
            claim.pot.leased += sign * claim.quota
        if claim.pot.ended and not (claim.pot.held or claim.pot.remaining):
            wallet.grants.arrange()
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


cdef int free_hold(Reservation reservation) except -1:
    """The caller updates or removes it."""
    if reservation.expired:
        return 0
    count_hold(reservation, -1)
    reservation.expired, reservation.claims, reservation.has_id = True, None, False
    reservation.first.output_tokens, reservation.first.waived_reason = -1, 0
    return 0


cdef int add_load(State state, Account level, Load load, int64_t time_ms) except -1:
    cdef int64_t before = size_of_window(level.rate_window)
    level.rate_window.add(load, state.sequence, time_ms)
    return state.memory.count(tenant_of(level), size_of_window(level.rate_window) - before)


cdef int correct_tokens(State state, Reservation reservation, int64_t tokens, int64_t time_ms) except -1:
    """Counts `tokens` in place of the reservation's estimate."""
    cdef Account level = reservation.account
    cdef int64_t estimated = -1
    while level is not None:
        if level.rate_window is not None:
            if estimated < 0:
                estimated = tokens_of(reservation)
            if not level.rate_window.correct(reservation.key, tokens - estimated, time_ms) and tokens > estimated:
                add_load(state, level, Load(requests=0, tokens=tokens - estimated), time_ms)
        level = level.parent
    return 0


cdef int spend(Account wallet, int64_t quota, const Share* shares, size_t share_count) except -1:
    cdef size_t index
    for index in range(share_count):
        wallet.grants.change(wallet.grants.pot_at(shares[index].grant), -shares[index].quota)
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
