"""Frees the holds that nobody settled in time. They can still be committed, until they are forgotten."""

from libc.stdint cimport uint32_t

from quotad.codec.memory cimport text_of
from quotad.codec.messages cimport Expired, Forgotten, Record, Reopened
from quotad.ledger.commands.alerts cimport alert_on_expiry
from quotad.ledger.commands.grant_life cimport lapse_freed
from quotad.ledger.commands.remembering cimport make_room_for_hold
from quotad.ledger.containers.numbers cimport fits, int128
from quotad.ledger.ledger cimport blank_record, steady_now
from quotad.ledger.state.accounts cimport Account, wallet_of
from quotad.ledger.state.budgets cimport Meter, spending_of
from quotad.ledger.state.funds cimport purpose_of, share_out
from quotad.ledger.state.grants cimport Shares

cdef enum:
    HOLDS_PER_STEP = 128  # So that a mass expiry cannot stall traffic.


cdef bint close_due_holds(Ledger ledger) except -1:
    """A step of it. Returns whether more are due."""
    cdef Reservation reservation
    cdef Forgotten forgotten
    cdef Record record
    cdef uint32_t slot
    cdef int _
    for _ in range(HOLDS_PER_STEP):
        slot = ledger.state.reservations.slots.due(steady_now(ledger))
        if slot == 0:
            return False
        reservation = ledger.state.reservations.at(slot)
        if reservation.suspended:
            expire(ledger, reservation, b"")
        elif reservation.expired:
            forgotten.reservation = reservation.key
            record = blank_record()
            record.forgotten = &forgotten
            ledger.emit(&record)
        else:
            expire(ledger, reservation, b"")
            alert_on_expiry(ledger, reservation)
    return True


cdef int expire(Ledger ledger, Reservation reservation, bytes actor, bytes reason=b"") except -1:
    """A sidecar shelves nothing, since it drops the records that it has reported."""
    cdef Expired expired = expiry_of(reservation)
    expired.shelved = reservation.as_reserved and not ledger.state.node and ledger.journal_format >= 2
    if expired.shelved:
        make_room_for_hold(ledger)
    else:
        expired.keep_ms = ledger.late_commit_ms
    return emit_expiry(ledger, reservation, &expired, actor, reason)


cdef int suspend(Ledger ledger, Reservation reservation) except -1:
    """Expires a hold that is due only if the clock is right, in a way that can be undone."""
    cdef Expired expired = expiry_of(reservation)
    expired.suspended, expired.keep_ms = True, reservation.deadline_ms - steady_now(ledger)
    if ledger.state.node:
        expire(ledger, reservation, b"")
    else:
        emit_expiry(ledger, reservation, &expired, b"", b"")
    return alert_on_expiry(ledger, reservation)


cdef Expired expiry_of(Reservation reservation) noexcept:
    return Expired(
        reservation=reservation.key,
        keep_ms=0,
        shelved=False,
        suspended=False,
        account=0 if reservation.expired else reservation.account.number,
        quota=0 if reservation.expired else reservation.quota,
    )


cdef int emit_expiry(Ledger ledger, Reservation reservation, Expired* expired, bytes actor, bytes reason) except -1:
    cdef Record record = blank_record()
    record.expired = expired
    record.actor, record.reason = text_of(actor), text_of(reason)
    ledger.emit(&record)
    return lapse_freed(ledger, wallet_of(reservation.account))


cdef int reopen(Ledger ledger, Reservation reservation) except -1:
    """Holds again what `suspend` freed, unless a budget has left its period. Refresh the account first."""
    cdef Account level = reservation.account
    cdef Meter meter
    while level is not None:
        meter = level.meters
        while meter is not None:
            if spending_of(meter, reservation.key) == NULL:
                return 0
            meter = meter.next
        level = level.parent
    if not fits(<int128>wallet_of(reservation.account).held + reservation.quota):
        return 0
    cdef Shares shares = share_out(
        reservation.account, reservation.quota, purpose_of(reservation.tariff), None, ledger.arena
    )
    cdef Reopened reopened = Reopened(reservation.key, shares.items, shares.count)
    cdef Record record = blank_record()
    record.reopened = &reopened
    return ledger.emit(&record)
