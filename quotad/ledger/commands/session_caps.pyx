"""What the gateway's calls do about a session: check it, let it bind, and in time forget it."""

from cpython.ref cimport PyObject
from libc.stdint cimport INT64_MAX

from quotad.codec.constants cimport MAX_NAME_BYTES
from quotad.codec.memory cimport allocate, literal
from quotad.codec.messages cimport ERROR_REASON_INVALID_FIELD, Record, SessionsForgotten
from quotad.ledger.ledger cimport blank_record, refused, steady_now
from quotad.ledger.state.sessions cimport Session, SessionStanding, left_of
from quotad.ledger.state.state cimport SESSION_ID

from quotad.refusals import Refused

cdef enum:
    FORGOTTEN_PER_STEP = 1024


cdef bint check_session(Ledger ledger, const SessionBudget* given, bint binds) except -1:
    """One that `binds` is refused where the journal cannot keep it."""
    if not 0 < given.id.size <= MAX_NAME_BYTES:
        return refused(
            ledger.refusal.start(ERROR_REASON_INVALID_FIELD, "{field} must be from 1 to {limit} bytes")
            .text(literal("session.id"))
            .number(MAX_NAME_BYTES)
        )
    if given.limit_quota < 0:
        return refused(
            ledger.refusal.start(ERROR_REASON_INVALID_FIELD, "{field} must not be negative")
            .text(literal("session.limit_quota"))
        )
    if binds and ledger.journal_format < 2:
        try:
            ledger.require_format(2, "A session budget")
        except Refused as refusal:
            return refused(ledger.refusal.adopt(refusal))
    return True


cdef bint bind_to_session(
    Ledger ledger, Account account, const SessionBudget* given, int64_t own_quota, Headroom* room
) except -1:
    """Lowers `room` to what the session leaves, with `own_quota` of its holds free. Returns whether it exists."""
    cdef Session session = ledger.state.sessions.find(ledger.state.digest(SESSION_ID, account.number, given.id))
    cdef SessionStanding standing = SessionStanding(given.id, INT64_MAX, 0, 0)
    if session is not None:
        standing = SessionStanding(given.id, session.limit, session.spent, session.held)
    if given.has_limit_quota:
        standing.limit = min(standing.limit, given.limit_quota)
    cdef int64_t left = left_of(standing.limit, standing.spent, standing.held - own_quota)
    if left < room.quota:
        room.quota, room.account, room.meter = left, <PyObject*>account, NULL
        room.session = <SessionStanding*>allocate(ledger.arena, sizeof(SessionStanding))
        room.session[0] = standing
    return session is not None


cdef bint forget_idle_sessions(Ledger ledger) except -1:
    """A step of it. One with an expired hold stays while that can be committed. Returns whether more are due."""
    if ledger.state.sessions.table.size == 0:
        return False
    return forget(ledger, False, ledger.session_idle_ms) | forget(
        ledger, True, max(ledger.session_idle_ms, ledger.late_commit_ms)
    )


cdef bint forget(Ledger ledger, bint with_expired, int64_t idle_ms) except -1:
    cdef int64_t since_ms = steady_now(ledger) - idle_ms
    cdef int64_t count = ledger.state.sessions.count_idle(with_expired, since_ms, FORGOTTEN_PER_STEP)
    if count == 0:
        return False
    cdef SessionsForgotten forgotten = SessionsForgotten(count=count, with_expired=with_expired)
    cdef Record record = blank_record()
    record.sessions_forgotten = &forgotten
    ledger.emit(&record)
    return count == FORGOTTEN_PER_STEP
