"""Reserve and Extend: the commands that hold money, and so the only ones that limits can refuse."""

from libc.stdint cimport int64_t, uint64_t

from quotad.codec.memory cimport allocate, literal, text_of
from quotad.codec.messages cimport (
    ERROR_REASON_BUDGET_EXCEEDED,
    ERROR_REASON_INVALID_FIELD,
    ERROR_REASON_RESERVATION_EXPIRED,
    Carried,
    Extended,
    Hold,
    Record,
    Reserved,
    Timestamp,
    Usage,
    decode_Carried,
    encode_ReserveRequest,
)
from quotad.codec.refusal cimport reason_name
from quotad.ledger.commands.admission cimport Demand, admits, can_hold, in_shadow
from quotad.ledger.commands.lookup cimport (
    RESERVE,
    Priced,
    check_name,
    check_tags,
    find_or_create_account,
    find_reservation,
    has_capacity,
    price,
    price_pinned,
    read_ttl_ms,
    refuse_conflict,
)
from quotad.ledger.commands.upkeep cimport expire, lapse_freed, refresh
from quotad.ledger.ledger cimport blank_record, refused
from quotad.ledger.state.accounts cimport Account, wallet_of
from quotad.ledger.state.funds cimport Headroom, available_to, headroom, purpose_of, share_out
from quotad.ledger.state.grants cimport Shares
from quotad.ledger.state.ids cimport write_reservation_id
from quotad.ledger.state.rates cimport tokens_in
from quotad.ledger.state.reservations cimport Request, Reservation
from quotad.ledger.state.state cimport REQUEST_ID
from quotad.pricing.book cimport Tariff, terms_of


cdef bint reserve(Ledger ledger, const ReserveRequest* request, ReserveResponse* response) except -1:
    cdef int64_t ttl_ms = read_ttl_ms(ledger, request.ttl)
    if ttl_ms < 0 or not check_reserve(ledger, request):
        return False
    cdef Usage* estimate = request.estimate if request.estimate else <Usage*>allocate(ledger.arena, sizeof(Usage))
    cdef Account account = find_or_create_account(ledger, request.account, request.model, request.group, estimate)
    if account is None:
        return False

    cdef uint64_t fingerprint = 0
    cdef Request first
    if request.request_id.size:
        encode_ReserveRequest(request, ledger.scratch)
        fingerprint = ledger.fingerprint_scratch(RESERVE)
        first = ledger.state.find_request(REQUEST_ID, account, request.request_id)
        if first is not None:
            if first.fingerprint != fingerprint:
                return refuse_conflict(ledger, account, request.request_id)
            return answer(ledger, first.sequence, first.quota, first.left, first.detail, first.marks, response)
    return has_capacity(
        ledger,
        ledger.state.reservations.by_sequence.size,
        ledger.max_reservations,
        "the daemon is at its limit of {limit} unsettled reservations",
    ) and hold_new(ledger, request, estimate, account, fingerprint, ttl_ms or ledger.default_ttl_ms, response)


cdef bint check_reserve(Ledger ledger, const ReserveRequest* request) except -1:
    if request.fit_output and (request.estimate == NULL or request.estimate.output_tokens == 0):
        return refused(
            ledger.refusal.start(ERROR_REASON_INVALID_FIELD, "{field} is required with fit_output")
            .text(literal("estimate.output_tokens"))
        )
    return (
        check_name(ledger, "request_id", request.request_id, False)
        and check_name(ledger, "model", request.model, True)
        and check_tags(ledger, request.tags, request.tags_count)
    )


cdef bint hold_new(
    Ledger ledger,
    const ReserveRequest* request,
    Usage* estimate,
    Account account,
    uint64_t fingerprint,
    int64_t ttl_ms,
    ReserveResponse* response,
) except -1:
    cdef Priced priced
    cdef Tariff tariff = price(
        ledger, ledger.state.book, account, request.model, request.group, estimate, ledger.now_ms, &priced
    )
    if tariff is None:
        return False
    refresh(ledger, account)
    cdef Demand demand = Demand(purpose_of(tariff), max(priced.quota, <int64_t>tariff.paid), 0)
    cdef Headroom room = headroom(account, demand.purpose, None)
    # A lease is not all that the account has, so only the authority may cut an estimate down.
    if request.fit_output and demand.quota > room.quota > 0 and not (in_shadow(account) or ledger.state.node):
        estimate = fitted(ledger, tariff, estimate, room.quota, &demand.quota)
    demand.tokens = tokens_in(estimate)

    cdef Hold hold
    cdef Reserved reserved = Reserved(
        account=account.number, hold=&hold, fingerprint=fingerprint, waived_reason=0, shadow=False, origin=NULL
    )
    if not admits(ledger, account, demand, room, None):
        if not in_shadow(account):
            return False
        reserved.waived_reason = ledger.refusal.reason
        reserved.shadow = True
    elif demand.quota > max(room.soft_quota, 0):
        reserved.waived_reason = ERROR_REASON_BUDGET_EXCEEDED
    if not can_hold(ledger, account, demand.quota):
        return False

    cdef Carried carried = Carried(
        request_id=request.request_id, estimate=estimate, tags=request.tags, tags_count=request.tags_count
    )
    cdef Shares shares = share_out(account, demand.quota, demand.purpose, None, ledger.arena)
    hold = Hold(&priced.terms, &carried, demand.quota, shares.items, shares.count, ttl_ms)
    cdef Record record = blank_record()
    record.reserved = &reserved
    ledger.emit(&record)
    return answer(
        ledger,
        ledger.state.sequence,
        demand.quota,
        ledger.state.available,
        estimate.output_tokens,
        reserved.waived_reason,
        response,
    )


cdef Usage* fitted(Ledger ledger, Tariff tariff, Usage* estimate, int64_t budget, int64_t* quota) except NULL:
    """The estimate with as much output as `budget` buys. If that is none, it and `quota` are left as they are."""
    cdef int64_t cost
    cdef int64_t output_tokens = tariff.affordable_output(estimate, ledger.now_ms, budget, &cost)
    if output_tokens < 1:
        return estimate
    cdef Usage* smaller = <Usage*>allocate(ledger.arena, sizeof(Usage))
    smaller[0] = estimate[0]
    smaller.output_tokens = output_tokens
    quota[0] = max(cost, 1)
    return smaller


cdef bint answer(
    Ledger ledger,
    int64_t sequence,
    int64_t held,
    int64_t available,
    int64_t output_tokens,
    int waived_reason,
    ReserveResponse* response,
) except -1:
    response.reservation_id = write_reservation_id(ledger.state, sequence, ledger.arena)
    response.held_quota = held
    response.available_quota = available
    response.max_output_tokens = output_tokens
    if waived_reason:
        response.waived_reason = reason_name(waived_reason)
    return True


cdef bint extend(Ledger ledger, const ExtendRequest* request, ExtendResponse* response) except -1:
    cdef int64_t sequence, ttl_ms = read_ttl_ms(ledger, request.ttl)
    if ttl_ms < 0:
        return False
    cdef Reservation reservation = find_reservation(ledger, request.reservation_id, &sequence)
    if reservation is None:
        return False
    if reservation.expired or reservation.deadline_ms <= ledger.now_ms:
        return refused(
            ledger.refusal.start(ERROR_REASON_RESERVATION_EXPIRED, "reservation {reservation_id} has expired")
            .text(request.reservation_id)
        )
    if not hold_again(ledger, request, reservation, max(ttl_ms, reservation.deadline_ms - ledger.now_ms)):
        return False
    lapse_freed(ledger, wallet_of(reservation.account))
    response.held_quota = reservation.quota
    response.available_quota = available_to(reservation.account, purpose_of(reservation.tariff))
    response.expire_time = <Timestamp*>allocate(ledger.arena, sizeof(Timestamp))
    response.expire_time[0] = Timestamp(reservation.deadline_ms // 1000, reservation.deadline_ms % 1000 * 1_000_000)
    return True


cdef bint hold_again(Ledger ledger, const ExtendRequest* request, Reservation reservation, int64_t ttl_ms) except -1:
    cdef Account account = reservation.account
    cdef Carried* carried = decode_Carried(ledger.arena.keep(reservation.carried), ledger.arena)
    cdef Usage* estimate = request.estimate if request.estimate else carried.estimate
    cdef Priced priced
    cdef Tariff tariff = price_pinned(ledger, reservation, request.model, request.group, estimate, &priced)
    if tariff is None:
        return False
    cdef int64_t quota = max(priced.quota, <int64_t>tariff.paid)
    cdef bint switches = tariff.model != reservation.tariff.model or tariff.group != reservation.tariff.group
    cdef bint only_adds_tokens = quota == reservation.quota and tokens_in(estimate) > reservation.tokens
    if switches or quota > reservation.quota or only_adds_tokens:
        carried.estimate = estimate
    else:
        tariff, quota = reservation.tariff, reservation.quota
        priced.terms = terms_of(tariff)

    refresh(ledger, account)
    cdef Demand demand = Demand(
        purpose_of(tariff),
        quota if switches or quota > reservation.quota else 0,
        tokens_in(carried.estimate) - reservation.tokens,
    )
    cdef Headroom room = headroom(account, demand.purpose, reservation)
    if not (admits(ledger, account, demand, room, reservation) or in_shadow(account)):
        return False
    if not can_hold(ledger, account, quota - reservation.quota):
        return False
    cdef Shares shares = share_out(account, quota, demand.purpose, reservation, ledger.arena)
    cdef Hold hold = Hold(&priced.terms, carried, quota, shares.items, shares.count, ttl_ms)
    cdef Extended extended = Extended(reservation=reservation.key, hold=&hold)
    cdef Record record = blank_record()
    record.extended = &extended
    ledger.emit(&record)
    return True


def expire_by_id(Ledger ledger not None, str id, bytes actor not None):
    """An operator's release. Returns what it freed."""
    cdef bytes encoded = id.encode()
    cdef int64_t sequence
    cdef Reservation reservation = find_reservation(ledger, text_of(encoded), &sequence)
    if reservation is None:
        raise ledger.refusal.as_exception()
    if reservation.expired:
        return 0
    expire(ledger, reservation, actor)
    return reservation.quota
