"""Reserve and Extend: the commands that hold money, and so the only ones that limits can refuse."""

from libc.stdint cimport int64_t, uint32_t, uint64_t
from libc.string cimport memcpy, memset

from quotad.codec.memory cimport allocate, literal, same_text, text_of
from quotad.codec.messages cimport (
    ERROR_REASON_BUDGET_EXCEEDED,
    ERROR_REASON_INVALID_FIELD,
    ERROR_REASON_RESERVATION_EXPIRED,
    Carried,
    Extended,
    Hold,
    Record,
    Reserved,
    Terms,
    Timestamp,
    Usage,
    encode_ReserveRequest,
)
from quotad.codec.refusal cimport reason_name
from quotad.ledger.commands.admission cimport Demand, admits, can_hold, in_shadow
from quotad.ledger.commands.expiry cimport expire
from quotad.ledger.commands.grant_life cimport lapse_freed
from quotad.ledger.commands.lookup cimport (
    RESERVE,
    Priced,
    check_name,
    check_tags,
    find_or_create_account,
    find_reservation,
    price,
    price_pinned,
    read_ttl_ms,
    refuse_conflict,
)
from quotad.ledger.commands.remembering cimport FirstCharge, find_charge
from quotad.ledger.commands.session_caps cimport bind_to_session, check_session
from quotad.ledger.commands.shares cimport may_grow, may_reserve
from quotad.ledger.commands.upkeep cimport refresh, start_windows
from quotad.ledger.containers.siphash cimport Digest
from quotad.ledger.ledger cimport blank_record, refused, steady_now
from quotad.ledger.state.accounts cimport Account, wallet_of
from quotad.ledger.state.funds cimport Headroom, available_to, headroom, purpose_of, share_out
from quotad.ledger.state.grants cimport Shares
from quotad.ledger.state.ids cimport write_reservation_id
from quotad.ledger.state.memory cimport tenant_of, tenant_within
from quotad.ledger.state.rates cimport tokens_in
from quotad.ledger.state.reservations cimport FirstAnswer, Reservation, carried_by, first_answer
from quotad.ledger.state.state cimport REQUEST_ID
from quotad.pricing.book cimport Tariff, terms_of

cdef enum:
    MAX_FORMER_TERMS = 8


cdef bint reserve(Ledger ledger, const ReserveRequest* request, ReserveResponse* response) except -1:
    cdef int64_t ttl_ms = read_ttl_ms(ledger, request.ttl)
    if ttl_ms < 0 or not check_reserve(ledger, request):
        return False
    cdef Usage* estimate = request.estimate if request.estimate else <Usage*>allocate(ledger.arena, sizeof(Usage))
    cdef Account account = find_or_create_account(ledger, request.account, request.model, request.group, estimate)
    if account is None:
        return False

    cdef uint64_t fingerprint = 0
    cdef Digest id
    cdef Reservation held
    cdef FirstAnswer first
    cdef FirstCharge charged
    if request.request_id.size:
        encode_ReserveRequest(request, ledger.scratch)
        fingerprint = ledger.fingerprint_scratch(RESERVE)
        id = ledger.state.digest(REQUEST_ID, account.number, request.request_id)
        held = ledger.state.reservations.with_id(account, request.request_id, <uint32_t>id.low)
        if held is not None and held.first.fingerprint == fingerprint:
            first = first_answer(held)
            return answer(ledger, held.key, first.quota, first.left, first.output_tokens, first.waived_reason, response)
        if not find_charge(ledger, account, request.request_id, id, &charged):
            return False
        if held is not None or charged.sequence:
            return refuse_conflict(ledger, account, request.request_id)
    return hold_new(ledger, request, estimate, account, fingerprint, ttl_ms or ledger.default_ttl_ms, response)


cdef bint check_reserve(Ledger ledger, const ReserveRequest* request) except -1:
    if request.fit_output and (request.estimate == NULL or request.estimate.output_tokens == 0):
        return refused(
            ledger.refusal.start(ERROR_REASON_INVALID_FIELD, "{field} is required with fit_output")
            .text(literal("estimate.output_tokens"))
        )
    return (
        check_name(ledger, "request_id", request.request_id, False)
        and check_name(ledger, "model", request.model, True)
        and check_name(ledger, "channel", request.channel, False)
        and check_tags(ledger, request.tags, request.tags_count)
        and (request.session == NULL or check_session(ledger, request.session, True))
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
    cdef uint32_t tenant = tenant_within(ledger.scope, account)
    if not may_reserve(ledger, tenant):
        return False
    cdef Priced priced
    cdef Tariff tariff = price(
        ledger, ledger.state.book, account, request.model, request.group, estimate, ledger.now_ms, &priced
    )
    if tariff is None:
        return False
    refresh(ledger, account)
    cdef Demand demand = Demand(purpose_of(tariff), max(priced.quota, <int64_t>tariff.paid), 0)
    cdef Headroom room = headroom(account, demand.purpose, None)
    cdef bint opens_session = False
    if request.session != NULL:
        opens_session = not bind_to_session(ledger, account, request.session, 0, &room)
    # A lease is not all that the account has, so only the authority may cut an estimate down.
    if request.fit_output and demand.quota > room.quota > 0 and not (in_shadow(account) or ledger.state.node):
        estimate = fitted(ledger, tariff, estimate, room.quota, &demand.quota)
    demand.tokens = tokens_in(estimate)

    cdef Hold hold
    cdef Reserved reserved
    memset(&reserved, 0, sizeof(Reserved))
    reserved.account, reserved.hold, reserved.fingerprint = account.number, &hold, fingerprint
    reserved.tenant = 0 if tenant == tenant_of(account) else tenant
    reserved.opens_session = opens_session
    if not admits(ledger, account, demand, room, None):
        if not in_shadow(account):
            return False
        reserved.waived_reason = ledger.refusal.reason
        reserved.shadow = True
    elif demand.quota > max(room.soft_quota, 0):
        reserved.waived_reason = ERROR_REASON_BUDGET_EXCEEDED
    if not can_hold(ledger, account, demand.quota):
        return False

    cdef Carried carried
    memset(&carried, 0, sizeof(Carried))
    carried.request_id, carried.estimate, carried.channel = request.request_id, estimate, request.channel
    carried.tags, carried.tags_count, carried.session = request.tags, request.tags_count, request.session
    cdef Shares shares = share_out(account, demand.quota, demand.purpose, None, ledger.arena)
    hold = Hold(&priced.terms, &carried, demand.quota, shares.items, shares.count, ttl_ms)
    cdef Record record = blank_record()
    record.reserved = &reserved
    ledger.emit(&record)
    cdef int64_t sequence = ledger.state.sequence
    start_windows(ledger, account)
    return answer(
        ledger,
        sequence,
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
    if ttl_ms < 0 or not check_name(ledger, "channel", request.channel, False):
        return False
    cdef Reservation reservation = find_reservation(ledger, request.reservation_id, &sequence)
    if reservation is None:
        return False
    if reservation.expired or reservation.deadline_ms <= steady_now(ledger):
        return refused(
            ledger.refusal.start(ERROR_REASON_RESERVATION_EXPIRED, "reservation {reservation_id} has expired")
            .text(request.reservation_id)
        )
    ttl_ms = max(ttl_ms, reservation.deadline_ms - steady_now(ledger))
    if not hold_again(ledger, request, reservation, ttl_ms):
        return False
    reservation = ledger.state.reservations.find(sequence)
    lapse_freed(ledger, wallet_of(reservation.account))
    start_windows(ledger, reservation.account)
    cdef Headroom room
    room.quota = available_to(reservation.account, purpose_of(reservation.tariff))
    bind_to_own_session(ledger, reservation, 0, &room)
    response.held_quota = reservation.quota
    response.available_quota = room.quota
    response.expire_time = <Timestamp*>allocate(ledger.arena, sizeof(Timestamp))
    cdef int64_t expire_ms = reservation.deadline_ms + ledger.state.timeline.skew_ms
    response.expire_time[0] = Timestamp(expire_ms // 1000, expire_ms % 1000 * 1_000_000)
    return True


cdef bint hold_again(Ledger ledger, const ExtendRequest* request, Reservation reservation, int64_t ttl_ms) except -1:
    cdef Account account = reservation.account
    cdef Carried* carried = carried_by(reservation, ledger.arena)
    cdef int64_t tokens_before = tokens_in(carried.estimate)
    cdef Usage* estimate = request.estimate if request.estimate else carried.estimate
    cdef Priced priced
    cdef Tariff tariff = price_pinned(ledger, reservation, request.model, request.group, estimate, &priced)
    if tariff is None:
        return False
    cdef int64_t quota = max(priced.quota, <int64_t>tariff.paid)
    cdef bint switches = tariff.model != reservation.tariff.model or tariff.group != reservation.tariff.group
    cdef bint only_adds_tokens = quota == reservation.quota and tokens_in(estimate) > tokens_before
    if switches or quota > reservation.quota or only_adds_tokens:
        carried.estimate = estimate
    else:
        tariff, quota = reservation.tariff, reservation.quota
        priced.terms = terms_of(tariff)
    if request.channel.size:
        carried.channel = request.channel
    if switches:
        add_former_terms(ledger, carried, terms_of(reservation.tariff))
    if (switches or has_parts(request.estimate)) and not may_grow(ledger, reservation.tenant):
        return False

    refresh(ledger, account)
    cdef Demand demand = Demand(
        purpose_of(tariff),
        quota if switches or quota > reservation.quota else 0,
        tokens_in(carried.estimate) - tokens_before,
    )
    cdef Headroom room = headroom(account, demand.purpose, reservation)
    bind_to_own_session(ledger, reservation, reservation.quota, &room)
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


cdef int bind_to_own_session(Ledger ledger, Reservation reservation, int64_t own_quota, Headroom* room) except -1:
    cdef const Carried* carried = carried_by(reservation, ledger.arena)
    if carried.session != NULL:
        bind_to_session(ledger, reservation.account, carried.session, own_quota, room)
    return 0


cdef inline bint has_parts(const Usage* usage) noexcept:
    """Whether it can be of any size."""
    return usage != NULL and (
        usage.tool_calls_count or usage.multipliers_count or usage.other_models_count or usage.unbilled_count
    )


cdef int add_former_terms(Ledger ledger, Carried* carried, Terms terms) except -1:
    """The caller may never hear of this Extend, and go on to commit what it had."""
    cdef size_t count = carried.former_terms_count
    for former in carried.former_terms[:count]:
        if same_text(former.model, terms.model) and same_text(former.group, terms.group):
            return 0
    cdef Terms* longer = <Terms*>allocate(ledger.arena, (count + 1) * sizeof(Terms))
    if count:
        memcpy(longer, carried.former_terms, count * sizeof(Terms))
    count = min(count, <size_t>MAX_FORMER_TERMS - 1)
    longer[count] = terms
    carried.former_terms, carried.former_terms_count = longer, count + 1
    return 0


def expire_by_id(Ledger ledger not None, str id, bytes actor not None, str reason not None):
    """An operator's release. Returns what it freed."""
    cdef bytes encoded = id.encode()
    cdef int64_t sequence
    cdef Reservation reservation = find_reservation(ledger, text_of(encoded), &sequence)
    if reservation is None:
        raise ledger.refusal.as_exception()
    if reservation.expired:
        return 0
    expire(ledger, reservation, actor, reason.encode())
    return reservation.quota
