from libc.stdint cimport int64_t

from quotad.codec.memory cimport Text
from quotad.codec.messages cimport (
    Expired,
    Extended,
    Forgotten,
    Hold,
    Receipt,
    Released,
    Reopened,
    Reserved,
    Revived,
    Share,
)
from quotad.ledger.state.accounts cimport Account
from quotad.ledger.state.budgets cimport Meter
from quotad.ledger.state.reservations cimport Reservation
from quotad.ledger.state.state cimport State

cdef int apply_reserved(State state, const Reserved* record, int64_t time_ms) except -1
cdef int apply_extended(State state, const Extended* record, int64_t time_ms) except -1
cdef int apply_receipt(State state, const Receipt* record, int64_t time_ms) except -1
cdef int apply_released(State state, const Released* record, int64_t time_ms) except -1
cdef int apply_expired(State state, const Expired* record, int64_t time_ms) except -1
cdef int apply_revived(State state, const Revived* record) except -1
cdef int apply_reopened(State state, const Reopened* record) except -1
cdef int apply_forgotten(State state, const Forgotten* record) except -1

cdef Reservation new_reservation(State state, int64_t sequence, int64_t time_ms, Account account, const Hold* hold)
cdef int set_claims(Reservation reservation, const Share* shares, size_t share_count) except -1
cdef int count_hold(Reservation reservation, int sign) except -1
cdef int count_spent(Account level, Text model, int64_t counted_at, int64_t quota) except -1
cdef int count_in_budget(Meter meter, Reservation reservation, int sign) except -1
cdef int spend(Account wallet, int64_t quota, const Share* shares, size_t share_count) except -1
