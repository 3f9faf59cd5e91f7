"""Counts holds and charges in their sessions. Every open hold that names one is counted in it."""

from libc.stdint cimport int64_t

from quotad.codec.memory cimport Arena, Text
from quotad.codec.messages cimport SessionBudget
from quotad.ledger.containers.numbers cimport counted
from quotad.ledger.containers.siphash cimport Digest
from quotad.ledger.state.reservations cimport carried_by
from quotad.ledger.state.sessions cimport SESSION_BYTES
from quotad.ledger.state.state cimport SESSION_ID

cdef Arena arena = Arena()


cdef Session awake(State state, int64_t account, Text id, uint32_t tenant):
    """It makes one if there is none."""
    cdef Digest digest = state.digest(SESSION_ID, account, id)
    cdef Session session = state.sessions.find(digest)
    if session is None:
        state.memory.count(tenant, SESSION_BYTES)
        return state.sessions.add(digest, tenant)
    state.sessions.wake(session)
    return session


cdef inline Session rested(State state, Session session):
    state.sessions.rest(session, state.timeline.last_ms - state.timeline.skew_ms)
    return session


cdef inline void take_out(Session session, Reservation reservation) noexcept:
    if not reservation.expired:
        session.open_holds -= 1
        session.held -= reservation.quota
    elif session.expired_holds:
        session.expired_holds -= 1


cdef Session change_session(State state, Reservation reservation, HoldChange change):
    """Call it before the reservation changes. It returns the session, or None if the hold is in none."""
    if (change == EXPIRED and reservation.expired) or not (change in (OPENED, REOPENED) or state.sessions.table.size):
        return None
    arena.reset()
    cdef const SessionBudget* given = carried_by(reservation, arena).session
    if given == NULL:
        return None
    if change == RELEASED and reservation.expired:
        if state.sessions.find(state.digest(SESSION_ID, reservation.account.number, given.id)) is None:
            return None
    cdef Session session = awake(state, reservation.account.number, given.id, reservation.tenant)
    if change != OPENED:
        take_out(session, reservation)
    if change == EXPIRED:
        session.expired_holds += 1
    elif change in (OPENED, REOPENED):
        session.open_holds += 1
        session.held += reservation.quota
    if given.has_limit_quota:
        session.limit = min(session.limit, given.limit_quota)
    return rested(state, session)


cdef Session charge_session(State state, const Receipt* record, Reservation reservation, uint32_t tenant):
    """For a receipt that names a session."""
    cdef Session session = awake(state, record.account, record.session, tenant)
    if reservation is not None:
        take_out(session, reservation)
    if record.has_session_limit_quota:
        session.limit = min(session.limit, record.session_limit_quota)
    session.spent = counted(session.spent, record.quota)
    return rested(state, session)


cdef int apply_sessions_forgotten(State state, const SessionsForgotten* record) except -1:
    for _ in range(record.count):
        state.memory.count(state.sessions.forget_oldest(record.with_expired).tenant, -SESSION_BYTES)
    return 0


cdef int load_session(State state, const SavedSession* saved) except -1:
    cdef Session session = state.sessions.add(Digest(saved.key, saved.more_key), saved.tenant)
    session.limit, session.spent, session.held = saved.limit_quota, saved.spent_quota, saved.held_quota
    session.open_holds, session.expired_holds = saved.open_holds, saved.expired_holds
    state.sessions.rest(session, saved.idle_since_ms)
    return state.memory.count(saved.tenant, SESSION_BYTES)
