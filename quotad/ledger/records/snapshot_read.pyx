"""Rebuilds the state from what snapshot_write.pyx wrote."""

from libc.stdint cimport int64_t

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
from quotad.ledger.containers.table cimport Table
from quotad.ledger.records.apply cimport add_account, apply_setting, grants_of, schedule_grant_end
from quotad.ledger.records.apply_fleet cimport apply_fleet
from quotad.ledger.records.apply_holds cimport add_reservation
from quotad.ledger.state.accounts cimport Account
from quotad.ledger.state.budgets cimport Meter, Spending
from quotad.ledger.state.grants cimport Pot
from quotad.ledger.state.reservations cimport Request, Reservation
from quotad.ledger.state.settlements cimport Settlement, Settlements
from quotad.ledger.state.state cimport State
from quotad.pricing.book cimport Book


def load(chunks):
    cdef State state = State()
    cdef list books = []  # Keeps each alive until the reservations that name it are in.
    cdef int64_t price_version = 0
    cdef Text encoded, rest
    cdef const SavedItem* item
    cdef bytes chunk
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
            else:
                load_item(state, item)
    return state


cdef int load_item(State state, const SavedItem* item) except -1:
    if item.account:
        load_account(state, item.account)
    elif item.reservation:
        load_reservation(state, item.reservation)
    elif item.settlement:
        load_settlement(state, item.settlement)
    elif item.charge:
        state.charge_order.items.append(load_request(state.requests, item.charge))
    elif item.adjustment:
        load_request(state.adjustments, item.adjustment)
    elif item.refunds:
        state.refunded[item.refunds.receipt] = item.refunds.quota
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
    for start in saved.starts[:saved.starts_count]:
        state.begin_start(start.sequence, start.nonce)
    return 0


cdef int load_account(State state, const SavedAccount* saved) except -1:
    cdef Account account = add_account(state, saved.created, saved.time_ms)
    cdef Pot pot
    for grant in saved.grants[:saved.grants_count]:
        pot = grants_of(account).add(grant.sequence, grant.grant, grant.remaining_quota, grant.end_ms)
        pot.ended = grant.ended
        schedule_grant_end(state, account, grant.end_ms)
    if saved.unleased_quota:
        grants_of(account).unleased = saved.unleased_quota
    if saved.grants_count:
        account.grants.arrange()

    cdef Meter meter = account.meters
    cdef Spending spending
    for budget in saved.budgets[:saved.budgets_count]:
        if meter is None:
            raise RuntimeError(f"account number {account.number} has more saved budgets than rules")
        meter.sequence = budget.sequence
        for period in budget.periods[:budget.periods_count]:
            spending = Spending(0, period.spent_quota, 0, period.end_ms, period.first_sequence, period.until_sequence)
            if spending.until:
                meter.keep_past(spending)
            else:
                meter.current = spending
        meter = meter.next

    for second in saved.seconds[:saved.seconds_count]:
        account.rate_window.restore(second)
    if saved.waivers_count:
        state.waivers[account.number] = {waiver.reason: waiver.count for waiver in saved.waivers[:saved.waivers_count]}
    return 0


cdef int load_reservation(State state, const SavedReservation* saved) except -1:
    cdef Reservation reservation = add_reservation(
        state, saved.sequence, saved.time_ms, state.numbered(saved.account), saved.hold, saved.expired
    )
    if saved.request != NULL:
        reservation.request = load_request(state.requests, saved.request)
    return 0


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


cdef Request load_request(Table table, const SavedRequest* saved):
    cdef Request request = Request.__new__(Request)
    request.key = saved.digest_low
    request.digest_high = saved.digest_high
    request.fingerprint = saved.fingerprint
    request.sequence = saved.sequence
    request.quota = saved.quota
    request.left = saved.left_quota
    request.detail = saved.detail
    request.marks = saved.marks
    table.add(request)
    return request
