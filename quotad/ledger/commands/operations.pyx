"""QuotaService, from decoded request to response. Call upkeep.advance first. False means `ledger.refusal` is filled."""

from libc.stdint cimport int64_t, uint32_t
from libc.string cimport memset

from quotad.codec.memory cimport Arena, allocate, text_of, to_str
from quotad.codec.messages cimport (
    ERROR_REASON_AUTHORITY_UNREACHABLE,
    ERROR_REASON_INVALID_FIELD,
    ERROR_REASON_UNKNOWN_PRICE_VERSION,
    ChargeResponse,
    CommitRequest,
    CommitResponse,
    ExtendResponse,
    ReleaseResponse,
    ReserveResponse,
    Status,
    Usage,
    append_to_BatchResponse,
    decode_BatchRequest,
    decode_QuoteRequest,
    encode_QuoteResponse,
)
from quotad.counters cimport CHARGE, COMMIT, EXTEND, RELEASE, RESERVE, Verb, counters
from quotad.ledger.commands.gate cimport Errand, Gate
from quotad.ledger.commands.lookup cimport Priced, find_account, price, read_usage
from quotad.ledger.commands.prefetch cimport LOOKAHEAD, prefetch_for
from quotad.ledger.commands.marks cimport marks_of, name_marks
from quotad.ledger.commands.reserve cimport extend, reserve
from quotad.ledger.commands.settle cimport charge, commit, release
from quotad.ledger.commands.upkeep cimport advance
from quotad.ledger.ledger cimport refused
from quotad.ledger.state.accounts cimport Account
from quotad.pricing.book cimport Book, Tariff

cdef enum:
    MAX_OPERATIONS = 8192
    PAUSE_EVERY = 2  # Asking costs a reading of the clock.
    # gRPC status codes
    INVALID_ARGUMENT = 3
    NOT_FOUND = 5


cdef bint run(Ledger ledger, const Operation* operation, Result* result) except -1:
    if ledger.gate is None:
        return run_here(ledger, operation, result)
    return (<Gate>ledger.gate).run(ledger, operation, result)


cdef bint run_here(Ledger ledger, const Operation* operation, Result* result) except -1:
    cdef Arena arena = ledger.arena
    memset(result, 0, sizeof(Result))
    if operation.reserve:
        result.reserve = <ReserveResponse*>allocate(arena, sizeof(ReserveResponse))
        return reserve(ledger, operation.reserve, result.reserve) and counted(RESERVE)
    if operation.commit:
        result.commit = <CommitResponse*>allocate(arena, sizeof(CommitResponse))
        if commit(ledger, operation.commit, result.commit):
            return counted(COMMIT)
        return report_unbooked(ledger, operation.commit)
    if operation.release:
        result.release = <ReleaseResponse*>allocate(arena, sizeof(ReleaseResponse))
        return release(ledger, operation.release, result.release) and counted(RELEASE)
    if operation.extend:
        result.extend = <ExtendResponse*>allocate(arena, sizeof(ExtendResponse))
        return extend(ledger, operation.extend, result.extend) and counted(EXTEND)
    if operation.charge:
        result.charge = <ChargeResponse*>allocate(arena, sizeof(ChargeResponse))
        return charge(ledger, operation.charge, result.charge) and counted(CHARGE)
    return refused(ledger.refusal.start(ERROR_REASON_INVALID_FIELD, "the operation is empty, or of an unknown kind"))


cdef inline bint counted(Verb verb) noexcept:
    counters.operations[<int>verb] += 1
    return True


cdef bint report_unbooked(Ledger ledger, const CommitRequest* request) except -1:
    """A refused Commit is usage that nobody has paid for, unless it was a repeat."""
    if ledger.on_unbooked is not None and ledger.refusal.reason // 100 in (INVALID_ARGUMENT, NOT_FOUND):
        counters.unbooked_commits += 1
        ledger.on_unbooked(to_str(request.reservation_id), to_str(ledger.refusal.status().message))
    return False


cdef Py_ssize_t run_batch(
    Ledger ledger, const BatchRequest* batch, size_t first, MustPause must_pause, Buffer out
) except -2:
    """Runs the operations from `first`, until any `must_pause` says so. The request must not be in the ledger's arena.

    Writes their BatchResponse to `out`, and returns the index of the next. -1 refuses the whole Batch.
    """
    if batch.operations_count > MAX_OPERATIONS:
        ledger.refusal.start(ERROR_REASON_INVALID_FIELD, "the batch has {count} operations, and 8192 at most")
        ledger.refusal.number(batch.operations_count)
        return -1
    cdef const Operation* operations = batch.operations + first
    cdef Result result
    cdef size_t index, count = batch.operations_count - first
    for index in range(count):
        if index % LOOKAHEAD == 0:
            prefetch_for(ledger.state, &operations[index], count - index)
        ledger.arena.reset()
        ledger.operation_index = index
        if not run(ledger, &operations[index], &result):
            memset(&result, 0, sizeof(Result))
            result.status = <Status*>ledger.refusal.status()
            # One that was sent elsewhere is not refused yet.
            if ledger.errands is None or (<Errand>ledger.errands[-1]).index != index:
                counters.refusals[ledger.refusal.reason] += 1
        append_to_BatchResponse(&result, out)
        if index % PAUSE_EVERY == 0 and must_pause != NULL and must_pause():
            return first + index + 1
    return batch.operations_count


cdef bint quote(Ledger ledger, const QuoteRequest* request, QuoteResponse* response) except -1:
    cdef uint32_t marks = 0
    cdef const Usage* usage = read_usage(ledger, request.usage, request.provider_usage, &marks)
    if usage == NULL:
        return False
    cdef Account account = find_account(ledger, request.account) if request.account.size else None
    if request.account.size and account is None:
        return False
    cdef Book book = ledger.book_at(request.price_version) if request.price_version else ledger.state.book
    if book is None:
        return refused(
            ledger.refusal.start(ERROR_REASON_UNKNOWN_PRICE_VERSION, "unknown price version {price_version}")
            .number(request.price_version)
        )
    cdef Priced priced
    cdef Tariff tariff = price(ledger, book, account, request.model, request.group, usage, ledger.now_ms, &priced)
    if tariff is None:
        return False
    ledger.arena.kept.append(tariff)
    response.quota = priced.quota
    response.itemisation = tariff.itemise(usage, ledger.now_ms, ledger.arena)
    response.marks_count = name_marks(ledger, marks | marks_of(tariff, usage, ledger.now_ms), usage, &response.marks)
    return True


cdef bint get_ledger(Ledger ledger, GetLedgerResponse* response) except -1:
    identity = ledger.state.identity
    response.ledger_id = ledger.arena.keep(b"%016x" % identity)
    book = ledger.state.book
    response.currency = ledger.arena.keep(book.currency.code.encode() if book else b"")
    return identity != 0 or refused(
        ledger.refusal.start(ERROR_REASON_AUTHORITY_UNREACHABLE, "this sidecar has not met its authority yet")
    )


cdef Arena request_arena = Arena()


def decide(Ledger ledger not None, bytes batch not None, int64_t now_ms, Account scope=None):
    """Runs an encoded BatchRequest with no listener, and returns the encoded BatchResponse."""
    cdef Buffer out = Buffer()
    request_arena.reset()
    advance(ledger, now_ms, scope)
    if run_batch(ledger, decode_BatchRequest(text_of(batch), request_arena), 0, NULL, out) < 0:
        raise ledger.refusal.as_exception()
    return out.take()


def answer_quote(Ledger ledger not None, bytes request not None):
    """Runs an encoded QuoteRequest with no listener, and returns the encoded QuoteResponse."""
    cdef Buffer out = Buffer()
    cdef QuoteResponse response
    memset(&response, 0, sizeof(QuoteResponse))
    request_arena.reset()
    if not quote(ledger, decode_QuoteRequest(text_of(request), request_arena), &response):
        raise ledger.refusal.as_exception()
    encode_QuoteResponse(&response, out)
    return out.take()
