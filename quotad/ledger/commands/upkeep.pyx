"""What the passing of time does: holds expire, ids are forgotten, budgets roll over, and grants end or renew."""

from libc.stdint cimport INT64_MAX

from quotad.codec.memory cimport Arena, Buffer, text_of
from quotad.codec.messages cimport (
    ChargesForgotten,
    Expired,
    Forgotten,
    Grant,
    GrantEnded,
    GrantIssued,
    Lapsed,
    PeriodOpened,
    Record,
    decode_Grant,
    encode_Period,
)
from quotad.ledger.commands.alerts cimport alert_on_expiry, alert_on_fall
from quotad.ledger.containers.numbers cimport ms_or_never
from quotad.ledger.containers.table cimport Queue, length
from quotad.ledger.ledger cimport blank_record
from quotad.ledger.state.accounts cimport wallet_of
from quotad.ledger.state.budgets cimport Meter
from quotad.ledger.state.funds cimport can_gain
from quotad.ledger.state.grants cimport Pot
from quotad.ledger.state.reservations cimport Request

from heapq import heappop

from quotad.ledger.commands.periods import period_end_ms

cdef enum:
    # How much one call to `advance` does, so that a mass expiry cannot stall traffic.
    HOLDS_PER_STEP = 128
    CHARGES_PER_STEP = 1024
    WALLETS_PER_STEP = 16
    # Charge ids are forgotten in bunches, this much late at most, to keep the journal small.
    FORGETTING_SLACK_MS = 1000

cdef Arena grant_arena = Arena()
cdef Buffer scratch = Buffer()


cpdef bint advance(Ledger ledger, int64_t now_ms, Account scope) except -1:
    """Starts a call: sets its time and the subtree that it may see, and does a step of what has fallen due.

    Returns whether more is due.
    """
    ledger.now_ms = now_ms
    ledger.scope = scope
    ledger.errands = None
    ledger.arena.reset()
    return close_due_holds(ledger) | forget_due_charges(ledger) | end_due_grants(ledger)


cdef bint close_due_holds(Ledger ledger) except -1:
    cdef Reservation reservation
    cdef Forgotten forgotten
    cdef Record record
    cdef int _
    for _ in range(HOLDS_PER_STEP):
        reservation = ledger.state.reservations.due(ledger.now_ms)
        if reservation is None:
            return False
        if reservation.expired:
            forgotten.reservation = reservation.key
            record = blank_record()
            record.forgotten = &forgotten
            ledger.emit(&record)
        else:
            expire(ledger, reservation, b"")
            alert_on_expiry(ledger, reservation)
    return True


cdef int expire(Ledger ledger, Reservation reservation, bytes actor) except -1:
    cdef Expired expired = Expired(reservation=reservation.key, keep_ms=ledger.late_commit_ms)
    cdef Record record = blank_record()
    record.expired = &expired
    record.actor = text_of(actor)
    ledger.emit(&record)
    return lapse_freed(ledger, wallet_of(reservation.account))


cdef bint forget_due_charges(Ledger ledger) except -1:
    cdef Queue order = ledger.state.charge_order
    cdef int64_t cutoff_ms = ledger.now_ms - ledger.charge_id_ms
    if length(order) == 0 or (<Request>order.items[order.head]).detail > cutoff_ms - FORGETTING_SLACK_MS:
        return False
    cdef ChargesForgotten forgotten = ChargesForgotten(count=0)
    while (
        forgotten.count < min(length(order), CHARGES_PER_STEP)
        and (<Request>order.items[order.head + forgotten.count]).detail <= cutoff_ms
    ):
        forgotten.count += 1
    cdef Record record = blank_record()
    record.charges_forgotten = &forgotten
    ledger.emit(&record)
    return forgotten.count == CHARGES_PER_STEP


cdef bint end_due_grants(Ledger ledger) except -1:
    cdef list ends = ledger.state.grant_ends
    cdef int _
    for _ in range(WALLETS_PER_STEP):
        if not ends or <int64_t>(<tuple>ends[0])[0] > ledger.now_ms:
            return False
        refresh(ledger, ledger.state.numbered(heappop(ends)[1]))
    return True


cpdef int refresh(Ledger ledger, Account account) except -1:
    """Brings the budgets and grants at and above an account up to the present. Call it before reading them."""
    cdef Meter meter
    while account is not None:
        meter = account.meters
        while meter is not None:
            if meter.current.end_ms <= ledger.now_ms:
                open_period(ledger, account, meter)
            meter = meter.next
        if account.grants is not None and account.grants.next_end_ms <= ledger.now_ms:
            for pot in list(account.grants.pots.values()):
                if not (<Pot>pot).ended and (<Pot>pot).end_ms <= ledger.now_ms:
                    renew(ledger, account, pot)
                    end_grant(ledger, account, pot, b"")
        account = account.parent
    return 0


cdef int open_period(Ledger ledger, Account account, Meter meter) except -1:
    cdef PeriodOpened opened = PeriodOpened(
        account=account.number, budget=text_of(meter.name), end_ms=period_end_ms(meter.period, ledger.now_ms)
    )
    cdef Record record = blank_record()
    record.period_opened = &opened
    return ledger.emit(&record)


cdef int64_t end_of(const Grant* grant, int64_t now_ms) except? -1:
    cdef int64_t end_ms = INT64_MAX
    if grant.renewal != NULL:
        encode_Period(grant.renewal, scratch)
        end_ms = period_end_ms(scratch.take(), now_ms)
    return min(end_ms, ms_or_never(grant.expire_time))


def grant_end_ms(bytes encoded_grant not None, int64_t now_ms):
    """When credit issued now from a grant would expire."""
    grant_arena.reset()
    return end_of(decode_Grant(text_of(encoded_grant), grant_arena), now_ms)


cdef int renew(Ledger ledger, Account wallet, Pot pot) except -1:
    """Issues the present period only, however many were missed. It precedes the lapse, so the balance never dips."""
    grant_arena.reset()
    cdef Grant* grant = decode_Grant(text_of(pot.encoded), grant_arena)
    if grant.renewal == NULL or ms_or_never(grant.expire_time) <= ledger.now_ms or not can_gain(wallet, grant.quota):
        return 0
    cdef GrantIssued issued = GrantIssued(
        account=wallet.number, grant=grant, end_ms=end_of(grant, ledger.now_ms), fingerprint=0, renewal=True
    )
    cdef Record record = blank_record()
    record.grant_issued = &issued
    return ledger.emit(&record)


cpdef int end_grant(Ledger ledger, Account wallet, Pot pot, bytes actor) except -1:
    cdef GrantEnded ended = GrantEnded(account=wallet.number, grant=pot.sequence)
    cdef Record record = blank_record()
    record.grant_ended = &ended
    record.actor = text_of(actor)
    ledger.emit(&record)
    return lapse_freed(ledger, wallet)


cdef int lapse_freed(Ledger ledger, Account wallet) except -1:
    """Expires whatever is no longer held of the wallet's ended grants."""
    if wallet.grants is None:
        return 0
    cdef Pot pot
    cdef Lapsed lapsed
    cdef Record record
    for pot in wallet.grants.spendable:  # A lapse replaces this list, and leaves it intact.
        if not pot.ended:
            break
        if pot.remaining > pot.held:
            lapsed = Lapsed(account=wallet.number, grant=pot.sequence, quota=pot.remaining - pot.held)
            record = blank_record()
            record.lapsed = &lapsed
            ledger.emit(&record)
            alert_on_fall(ledger, wallet, lapsed.quota)
    return 0
