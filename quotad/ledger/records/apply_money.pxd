from libc.stdint cimport int64_t

from quotad.codec.messages cimport (
    Adjusted,
    GrantAmended,
    GrantEnded,
    GrantIssued,
    GrantResumed,
    GrantShelved,
    Lapsed,
    Refunded,
    RolledOver,
)
from quotad.ledger.state.accounts cimport Account
from quotad.ledger.state.grants cimport Grants
from quotad.ledger.state.state cimport State

cdef enum:
    REFUND_BYTES = 160

cdef int apply_adjusted(State state, const Adjusted* record) except -1
cdef int apply_grant_issued(State state, const GrantIssued* record) except -1
cdef int apply_grant_amended(State state, const GrantAmended* record) except -1
cdef int apply_rolled_over(State state, const RolledOver* record) except -1
cdef int apply_grant_ended(State state, const GrantEnded* record) except -1
cdef int apply_grant_resumed(State state, const GrantResumed* record) except -1
cdef int apply_grant_shelved(State state, const GrantShelved* record) except -1
cdef int apply_lapsed(State state, const Lapsed* record) except -1
cdef int apply_refunded(State state, const Refunded* record) except -1

cdef Grants grants_of(Account wallet)
cdef int arrange_grants(State state, Account wallet) except -1
cdef int schedule_grant_end(State state, Account wallet, int64_t end_ms) except -1
