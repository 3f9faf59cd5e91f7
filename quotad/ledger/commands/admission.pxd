from libc.stdint cimport int64_t

from quotad.ledger.ledger cimport Ledger
from quotad.ledger.state.accounts cimport Account
from quotad.ledger.state.funds cimport Headroom
from quotad.ledger.state.grants cimport Purpose
from quotad.ledger.state.reservations cimport Reservation


# A hold that is asked for.
cdef struct Demand:
    Purpose purpose
    int64_t quota
    int64_t tokens  # Beyond those already counted.


cdef bint admits(Ledger ledger, Account account, Demand demand, Headroom room, Reservation own) except -1
cdef bint in_shadow(Account account) noexcept
cdef bint can_hold(Ledger ledger, Account account, int64_t more) except -1
