"""Notices that the clock has jumped. state/timeline.pyx says what follows from that."""

from quotad.codec.messages cimport ALERT_KIND_CLOCK_JUMPED, ClockJumped, Record
from quotad.ledger.commands.alerts cimport alert_on_daemon
from quotad.ledger.ledger cimport blank_record

from datetime import UTC, datetime

cdef enum:
    QUIET_DOWNTIME_MS = 24 * 3_600_000  # A start after less than this is recorded, with no alert.


cdef int notice_jump(Ledger ledger) except -1:
    """Call it with each new `ledger.now_ms`, before anything is decided by it."""
    cdef bint starting = ledger.seen_ms == 0
    cdef int64_t from_ms = ledger.state.timeline.before_start_ms if starting else ledger.seen_ms
    cdef int64_t jump_ms = ledger.now_ms - from_ms
    ledger.seen_ms = ledger.now_ms
    if from_ms == 0 or -ledger.clock_jump_ms <= jump_ms <= ledger.clock_jump_ms:
        return 0
    cdef ClockJumped jumped = ClockJumped(from_ms)
    cdef Record record = blank_record()
    if ledger.journal_format >= 2:
        record.clock_jumped = &jumped
        ledger.emit(&record)
        # Time may really have passed while it was stopped, so holds expire then. While it runs, it knows better.
        if starting or jump_ms < 0:
            ledger.sweep_jump_ms, ledger.unswept_slots = jump_ms, ledger.state.reservations.slots.end
            ledger.unswept_accounts = len(ledger.state.accounts) if jump_ms < 0 else 0
    if starting and 0 < jump_ms < QUIET_DOWNTIME_MS:
        return 0
    before, now = [f"{datetime.fromtimestamp(ms // 1000, UTC):%Y-%m-%dT%H:%M:%SZ}" for ms in (from_ms, ledger.now_ms)]
    if starting:
        detail = f"the daemon started at {now}, and its last record is of {before}. Check the clock"
    else:
        detail = f"the clock jumped {'back' if jump_ms < 0 else 'forward'}, from {before} to {now}"
    return alert_on_daemon(ledger, ALERT_KIND_CLOCK_JUMPED, None, detail)


cpdef int64_t trusted_now_ms(Ledger ledger) except? -1:
    """A time that no jump alone has moved forward. Measure by it whatever cannot be undone."""
    return ledger.state.timeline.trusted(ledger.now_ms)
