"""Commit, Release and Charge. The provider has been paid by now, so no limit refuses them."""

from libc.stdint cimport int64_t
from libc.string cimport memcpy, memset

from quotad.codec.memory cimport Text, allocate, literal, text_at, text_of
from quotad.codec.messages cimport (
    ERROR_REASON_AMOUNT_OVERFLOW,
    ERROR_REASON_INVALID_FIELD,
    ERROR_REASON_SETTLEMENT_CONFLICT,
    MARK_LATE,
    MARK_REPRICED,
    Carried,
    Itemisation,
    Receipt,
    Record,
    Released,
    StringEntry,
    decode_Carried,
    decode_Record,
    encode_ChargeRequest,
    encode_CommitRequest,
)
from quotad.codec.wire cimport sort_map
from quotad.ledger.commands.alerts cimport alert_on_budgets, alert_on_fall
from quotad.ledger.commands.lookup cimport (
    CHARGE,
    COMMIT,
    Priced,
    check_name,
    check_tags,
    find_or_create_account,
    find_reservation,
    has_capacity,
    price,
    price_pinned,
    read_usage,
    refuse_conflict,
)
from quotad.ledger.commands.marks cimport marks_of, name_marks, report_marks
from quotad.ledger.commands.upkeep cimport lapse_freed, refresh
from quotad.ledger.containers.table cimport length
from quotad.ledger.ledger cimport blank_record, refused
from quotad.ledger.state.accounts cimport Account, is_within, wallet_of
from quotad.ledger.state.funds cimport can_lose, share_out
from quotad.ledger.state.grants cimport Purpose, Shares
from quotad.ledger.state.ids cimport write_receipt_id
from quotad.ledger.state.reservations cimport Request, Reservation
from quotad.ledger.state.settlements cimport Settlement
from quotad.ledger.state.state cimport REQUEST_ID
from quotad.pricing.book cimport Tariff

from quotad.refusals import Refused


cdef bint commit(Ledger ledger, const CommitRequest* request, CommitResponse* response) except -1:
    cdef Receipt receipt
    memset(&receipt, 0, sizeof(Receipt))
    receipt.usage = read_usage(ledger, request.usage, request.provider_usage, &receipt.marks)
    if receipt.usage == NULL or not check_tags(ledger, request.tags, request.tags_count):
        return False
    # The content is the usage as read, so a retry may spell the provider's JSON differently.
    cdef CommitRequest content = request[0]
    content.reservation_id.size = 0
    content.usage, content.provider_usage, content.itemise = receipt.usage, NULL, False
    encode_CommitRequest(&content, ledger.scratch)
    receipt.fingerprint = ledger.fingerprint_scratch(COMMIT)

    cdef Reservation reservation = find_reservation(ledger, request.reservation_id, &receipt.reservation)
    if reservation is not None and not book_commit(ledger, request, reservation, &receipt):
        return False
    cdef const Settlement* settlement = ledger.state.settlements.find(receipt.reservation)
    if settlement == NULL:
        return False
    if settlement.receipt == 0 or settlement.fingerprint != receipt.fingerprint:
        return refuse_resettling(ledger, settlement, request.reservation_id)
    response.charged_quota = settlement.quota
    response.adjustment_quota = settlement.quota - settlement.reserved
    response.available_quota = settlement.available
    response.receipt_id = write_receipt_id(ledger.state, settlement.receipt, ledger.arena)
    response.marks_count = name_marks(ledger, settlement.marks, receipt.usage, &response.marks)
    return not request.itemise or itemise(ledger, settlement.receipt, &response.itemisation)


cdef bint book_commit(Ledger ledger, const CommitRequest* request, Reservation reservation, Receipt* receipt) except -1:
    cdef Priced priced
    cdef Tariff tariff = price_pinned(ledger, reservation, request.model, request.group, receipt.usage, &priced)
    if tariff is None:
        return False
    if tariff.book is not reservation.tariff.book:
        receipt.marks |= MARK_REPRICED
    if reservation.expired:
        receipt.marks |= MARK_LATE
    receipt.marks |= marks_of(tariff, receipt.usage, reservation.created_ms)
    cdef const Carried* carried = decode_Carried(text_of(reservation.carried), ledger.arena)
    receipt.request_id = carried.request_id
    receipt.terms = &priced.terms
    receipt.quota = priced.quota
    receipt.reserved_quota = reservation.quota
    receipt.age_ms = ledger.now_ms - reservation.created_ms
    receipt.tags_count = carried.tags_count + request.tags_count
    receipt.tags = carried.tags if carried.tags_count else request.tags
    if carried.tags_count and request.tags_count:
        receipt.tags = <StringEntry*>allocate(ledger.arena, receipt.tags_count * sizeof(StringEntry))
        memcpy(receipt.tags, carried.tags, carried.tags_count * sizeof(StringEntry))
        memcpy(receipt.tags + carried.tags_count, request.tags, request.tags_count * sizeof(StringEntry))
        sort_map(<void**>&receipt.tags, &receipt.tags_count, sizeof(StringEntry), ledger.arena)
    return book(ledger, reservation.account, receipt, None if reservation.expired else reservation)


cdef bint book(Ledger ledger, Account account, Receipt* receipt, Reservation own) except -1:
    cdef Account wallet = wallet_of(account)
    if not can_lose(wallet, receipt.quota):
        return refused(
            ledger.refusal.start(ERROR_REASON_AMOUNT_OVERFLOW, "a charge of {needed} would overflow account {account}")
            .number(receipt.quota)
            .text(text_of((wallet if is_within(wallet, ledger.scope) else account).name))
        )
    refresh(ledger, account)
    cdef Purpose purpose = Purpose(text_at(NULL, 0), text_at(NULL, 0), False)
    if receipt.terms != NULL:
        purpose = Purpose(receipt.terms.model, receipt.terms.group, False)
    cdef Shares shares = share_out(account, receipt.quota, purpose, own, ledger.arena)
    receipt.account = account.number
    receipt.shares, receipt.shares_count = shares.items, shares.count
    cdef Record record = blank_record()
    record.receipt = receipt
    ledger.emit(&record)
    alert_on_budgets(ledger, account, purpose.model, receipt.reservation or ledger.state.sequence, receipt.quota)
    alert_on_fall(ledger, wallet, receipt.quota)
    report_marks(ledger, receipt)
    lapse_freed(ledger, wallet)
    return True


cdef bint release(Ledger ledger, const ReleaseRequest* request, ReleaseResponse* response) except -1:
    cdef Released released
    cdef Record record
    cdef Reservation reservation = find_reservation(ledger, request.reservation_id, &released.reservation)
    if reservation is not None:
        refresh(ledger, reservation.account)
        record = blank_record()
        record.released = &released
        ledger.emit(&record)
        lapse_freed(ledger, wallet_of(reservation.account))
    cdef const Settlement* settlement = ledger.state.settlements.find(released.reservation)
    if settlement == NULL:
        return False
    if settlement.receipt:
        return refuse_resettling(ledger, settlement, request.reservation_id)
    response.released_quota = settlement.quota
    response.available_quota = settlement.available
    return True


cdef bint refuse_resettling(Ledger ledger, const Settlement* settlement, Text id) except -1:
    if settlement.receipt == 0:
        return refused(
            ledger.refusal.start(ERROR_REASON_SETTLEMENT_CONFLICT, "reservation {reservation_id} was released").text(id)
        )
    return refused(
        ledger.refusal.start(
            ERROR_REASON_SETTLEMENT_CONFLICT, "reservation {reservation_id} was already committed, for {quota}"
        )
        .text(id)
        .number(settlement.quota)
    )


cdef bint charge(Ledger ledger, const ChargeRequest* request, ChargeResponse* response) except -1:
    cdef Receipt receipt
    memset(&receipt, 0, sizeof(Receipt))
    if not check_charge(ledger, request, &receipt):
        return False
    cdef Account account = find_or_create_account(ledger, request.account, request.model, request.group, receipt.usage)
    if account is None:
        return False
    cdef ChargeRequest content = request[0]
    content.usage, content.provider_usage, content.itemise = receipt.usage, NULL, False
    encode_ChargeRequest(&content, ledger.scratch)
    receipt.fingerprint = ledger.fingerprint_scratch(CHARGE)

    cdef Request first = ledger.state.find_request(REQUEST_ID, account, request.request_id)
    if first is None:
        if not book_charge(ledger, request, account, &receipt):
            return False
        first = <Request>ledger.state.charge_order.items[-1]
    elif first.fingerprint != receipt.fingerprint:
        return refuse_conflict(ledger, account, request.request_id)
    response.charged_quota = first.quota
    response.available_quota = first.left
    response.receipt_id = write_receipt_id(ledger.state, first.sequence, ledger.arena)
    response.marks_count = name_marks(ledger, first.marks, receipt.usage, &response.marks)
    return not request.itemise or request.flat != NULL or itemise(ledger, first.sequence, &response.itemisation)


cdef bint check_charge(Ledger ledger, const ChargeRequest* request, Receipt* receipt) except -1:
    if not (
        check_name(ledger, "request_id", request.request_id, True)
        and check_tags(ledger, request.tags, request.tags_count)
    ):
        return False
    if request.flat == NULL:
        receipt.usage = read_usage(ledger, request.usage, request.provider_usage, &receipt.marks)
        return receipt.usage != NULL and check_name(ledger, "model", request.model, True)
    if request.flat.quota <= 0:
        return refused(
            ledger.refusal.start(ERROR_REASON_INVALID_FIELD, "{field} must be above zero").text(literal("flat.quota"))
        )
    if request.model.size or request.group.size:
        return refused(ledger.refusal.start(ERROR_REASON_INVALID_FIELD, "a flat amount takes no model or group"))
    return check_name(ledger, "flat.label", request.flat.label, True)


cdef bint book_charge(Ledger ledger, const ChargeRequest* request, Account account, Receipt* receipt) except -1:
    if not has_capacity(
        ledger,
        length(ledger.state.charge_order),
        ledger.max_charge_ids,
        "the daemon is at its limit of {limit} remembered Charge ids",
    ):
        return False
    cdef Priced priced
    cdef Tariff tariff
    if request.flat == NULL:
        tariff = price(
            ledger, ledger.state.book, account, request.model, request.group, receipt.usage, ledger.now_ms, &priced
        )
        if tariff is None:
            return False
        receipt.terms, receipt.quota = &priced.terms, priced.quota
        receipt.marks |= marks_of(tariff, receipt.usage, ledger.now_ms)
    else:
        receipt.label, receipt.quota = request.flat.label, request.flat.quota
    receipt.request_id = request.request_id
    receipt.tags, receipt.tags_count = request.tags, request.tags_count
    return book(ledger, account, receipt, None)


cdef bint itemise(Ledger ledger, int64_t sequence, Itemisation** lines) except -1:
    """From the receipt itself, so that a retry gets the same lines."""
    try:
        encoded = ledger.record_at(sequence)
    except Refused as archived:
        why = f"it was charged already, and a retry without `itemise` gets that answer: {archived}"
        return refused(ledger.refusal.adopt(Refused(archived.reason, why)))
    cdef const Record* record = decode_Record(ledger.arena.keep(encoded), ledger.arena)
    cdef const Receipt* receipt = record.receipt
    cdef Tariff tariff = ledger.book_at(receipt.terms.price_version).tariff(
        receipt.terms.model, receipt.terms.group, receipt.terms.ratio
    )
    ledger.arena.kept.append(tariff)
    lines[0] = tariff.itemise(receipt.usage, record.time_ms - receipt.age_ms, ledger.arena)
    return True
