"""Rebuilds the state from what snapshot_write.pyx wrote."""

from libc.stdint cimport int64_t, uint32_t

from quotad.codec.memory cimport Text, text_of, to_bytes
from quotad.codec.messages cimport (
    SavedAccount,
    SavedItem,
    SavedLedger,
    SavedRequest,
    SavedReservation,
    SavedSettlement,
    decode_SavedItem,
    next_in_SavedItems,
)
from quotad.ledger.containers.siphash cimport Digest
from quotad.ledger.records.apply cimport add_account, apply_setting
from quotad.ledger.records.apply_fleet cimport apply_fleet
from quotad.ledger.records.apply_holds cimport count_hold, new_reservation
from quotad.ledger.records.apply_money cimport REFUND_BYTES, arrange_grants, grants_of, schedule_grant_end
from quotad.ledger.records.apply_rules cimport load_derivation
from quotad.ledger.records.apply_sessions cimport load_session
from quotad.ledger.records.snapshot_generations cimport load_generation, load_part
from quotad.ledger.state.accounts cimport Account
from quotad.ledger.state.budgets cimport Meter, Spending
from quotad.ledger.state.generations cimport Generation
from quotad.ledger.state.grants cimport Pot
from quotad.ledger.state.memory cimport tenant_of
from quotad.ledger.state.rates cimport size_of_window
from quotad.ledger.state.reservations cimport Request, Reservation
from quotad.ledger.state.settlements cimport Settlement, Settlements
from quotad.ledger.state.state cimport ADJUSTMENT_ID, REQUEST_ID, Domain, State
from quotad.pricing.book cimport Book


def load(chunks):
    cdef State state = State()
    cdef list books = []  # Keeps each alive until the reservations that name it are in.
    cdef int64_t price_version = 0
    cdef Text encoded, rest
    cdef const SavedItem* item
    cdef bytes chunk
    cdef Generation generation = None
    for chunk in chunks:
        rest = text_of(chunk)
        while next_in_SavedItems(&rest, &encoded):
            state.arena.reset()
            item = decode_SavedItem(encoded, state.arena)
            if item.ledger:
                load_ledger(state, item.ledger)
                price_version = item.ledger.price_version
            elif item.book:
                books.append(Book(to_bytes(item.book.document), item.book.version))
                state.books[item.book.version] = books[-1]
                state.book = state.books.get(price_version)
            elif item.generation:
                generation = load_generation(state, item.generation)
            elif item.part:
                load_part(state, generation, item.part)
            else:
                load_item(state, item)
    return state


cdef int load_item(State state, const SavedItem* item) except -1:
    if item.account:
        load_account(state, item.account)
    elif item.reservation:
        load_reservation(state, item.reservation)
    elif item.session:
        load_session(state, item.session)
    elif item.settlement:
        load_settlement(state, item.settlement)
    elif item.charge:
        state.charge_order.items.append(load_request(state, REQUEST_ID, item.charge))
    elif item.adjustment:
        load_request(state, ADJUSTMENT_ID, item.adjustment)
    elif item.refunds:
        state.refunded[item.refunds.receipt] = item.refunds.quota
        state.memory.count(0, REFUND_BYTES)
        if item.refunds.corrected_version:
            state.corrected[item.refunds.receipt] = (item.refunds.corrected_quota, item.refunds.corrected_version)
    elif item.fleet:
        apply_fleet(state, item.fleet, 0)
    elif item.setting:
        apply_setting(state, item.setting)
    else:
        raise RuntimeError("the snapshot has an item of an unknown kind")
    return 0


cdef int load_ledger(State state, const SavedLedger* saved) except -1:
    state.sequence = saved.sequence
    state.set_secret(saved.secret)
    state.node = saved.node
    state.settlements = Settlements(saved.remembered_settlements)
    state.forgotten_through = saved.forgotten_through
    state.outcomes_after, state.ids_forgotten_ms = saved.outcomes_after, saved.ids_forgotten_ms
    if saved.timeline != NULL:
        state.timeline.last_ms, state.timeline.skew_ms = saved.timeline.last_ms, saved.timeline.skew_ms
        state.timeline.setbacks = saved.timeline.setbacks
        skipped = [time_ms for time_ms in saved.timeline.skipped_ms[:saved.timeline.skipped_ms_count]]
        state.timeline.skipped = list(zip(skipped[::2], skipped[1::2]))
    for start in saved.starts[:saved.starts_count]:
        state.begin_start(start.sequence, start.nonce)
    return 0


cdef int load_account(State state, const SavedAccount* saved) except -1:
    cdef Account account = add_account(state, saved.created, saved.time_ms)
    cdef Pot pot
    for grant in saved.grants[:saved.grants_count]:
        pot = grants_of(account).add(grant.sequence, grant.grant, grant.remaining_quota, grant.end_ms)
        pot.ended, pot.kept, pot.interrupted = grant.ended, grant.kept, grant.interrupted
        pot.lapsed, pot.period_ms = grant.lapsed_quota, grant.period_ms or grant.end_ms
        pot.follows, pot.rolled_in, pot.by_plan = grant.follows, grant.rolled_in_quota, grant.by_plan
        if not pot.ended:
            schedule_grant_end(state, account, grant.end_ms)
    if saved.shelved_grants_count:
        grants_of(account).shelved = {sequence for sequence in saved.shelved_grants[:saved.shelved_grants_count]}
    if saved.unleased_quota:
        grants_of(account).unleased = saved.unleased_quota
    if account.grants is not None:
        arrange_loaded(state, account)
    if saved.derivation != NULL:
        load_derivation(state, account, saved.derivation)

    cdef Meter meter = account.meters
    cdef Spending spending
    for budget in saved.budgets[:saved.budgets_count]:
        if meter is None:
            raise RuntimeError(f"account number {account.number} has more saved budgets than rules")
        meter.sequence, meter.resume_end_ms = budget.sequence, budget.resume_end_ms
        for period in budget.periods[:budget.periods_count]:
            spending = Spending(
                held=0,
                spent=period.spent_quota,
                open_reservations=0,
                end_ms=period.end_ms,
                first=period.first_sequence,
                until=period.until_sequence,
                interrupted=period.interrupted,
            )
            if spending.until:
                meter.keep_past(spending)
            else:
                meter.current = spending
        meter = meter.next

    cdef int64_t window_bytes = size_of_window(account.rate_window)
    for second in saved.seconds[:saved.seconds_count]:
        account.rate_window.restore(second)
    state.memory.count(tenant_of(account), size_of_window(account.rate_window) - window_bytes)
    if saved.waivers_count:
        state.waivers[account.number] = {waiver.reason: waiver.count for waiver in saved.waivers[:saved.waivers_count]}
    return 0


cdef int arrange_loaded(State state, Account wallet) except -1:
    """An ended pot with nothing left is there for the claims on it, which are yet to be loaded."""
    cdef dict pots = wallet.grants.pots.copy()
    arrange_grants(state, wallet)
    wallet.grants.pots = pots
    return 0


cdef int load_reservation(State state, const SavedReservation* saved) except -1:
    cdef Account account = state.numbered(saved.account)
    cdef Reservation reservation = new_reservation(state, saved.sequence, saved.time_ms, account, saved.hold)
    cdef const SavedRequest* request = saved.request
    reservation.expired, reservation.suspended = saved.expired, saved.suspended
    reservation.as_reserved, reservation.tenant = saved.as_reserved, saved.tenant or reservation.tenant
    if request != NULL:
        reservation.has_id, reservation.id_hash = True, <uint32_t>request.digest_low
        reservation.first.fingerprint, reservation.first.left = request.fingerprint, request.left_quota
        reservation.first.waived_reason = request.marks
        if request.quota != reservation.quota or request.detail != saved.hold.carried.estimate.output_tokens:
            reservation.first.quota, reservation.first.output_tokens = request.quota, request.detail
    if not saved.expired:
        count_hold(reservation, 1)
    return state.reservations.add(reservation, saved.hold.ttl_ms + state.timeline.skew_ms)


cdef int load_settlement(State state, const SavedSettlement* saved) except -1:
    state.settlements.add(
        Settlement(
            reservation=saved.reservation,
            fingerprint=saved.fingerprint,
            receipt=saved.receipt,
            quota=saved.quota,
            reserved=saved.reserved_quota,
            available=saved.available_quota,
            account=saved.account,
            marks=saved.marks,
            next_in_bucket=0,
        )
    )
    return 0


cdef Request load_request(State state, Domain domain, const SavedRequest* saved):
    cdef Request request = state.add_request(domain, Digest(saved.digest_low, saved.digest_high), saved.fingerprint, 0)
    request.sequence = saved.sequence
    request.quota = saved.quota
    request.left = saved.left_quota
    request.detail = saved.detail
    request.marks = saved.marks
    return request
