from libc.stdint cimport uint32_t

from quotad.codec.messages cimport Receipt, SavedSession, SessionsForgotten
from quotad.ledger.state.reservations cimport Reservation
from quotad.ledger.state.sessions cimport Session
from quotad.ledger.state.state cimport State

cdef enum HoldChange:
    OPENED
    REOPENED
    EXPIRED
    RELEASED

cdef Session change_session(State state, Reservation reservation, HoldChange change)
cdef Session charge_session(State state, const Receipt* record, Reservation reservation, uint32_t tenant)
cdef int apply_sessions_forgotten(State state, const SessionsForgotten* record) except -1
cdef int load_session(State state, const SavedSession* saved) except -1
