from cpython.ref cimport PyObject
from libc.stdint cimport int64_t

from quotad.codec.memory cimport Arena, text_of
from quotad.ledger.containers.numbers cimport int128
from quotad.ledger.state.accounts cimport Account
from quotad.ledger.state.budgets cimport Meter, Spending
from quotad.ledger.state.grants cimport Purpose, Shares
from quotad.ledger.state.reservations cimport Reservation
from quotad.ledger.state.sessions cimport SessionStanding
from quotad.pricing.book cimport Tariff


# The most that can be held, and what sets it. The pointers are borrowed.
cdef struct Headroom:
    int64_t quota
    PyObject* account
    PyObject* meter  # NULL when the wallet or the session binds.
    int64_t soft_quota  # The same for soft budgets alone.
    SessionStanding* session  # NULL unless it binds.


cdef Headroom headroom(Account account, Purpose purpose, Reservation own) except *
cdef int64_t available_to(Account account, Purpose purpose) except? -1
cdef Spending* spending_for(Meter meter, Reservation own) except NULL
cdef Shares share_out(Account account, int64_t quota, Purpose purpose, Reservation own, Arena arena) except *
cpdef bint can_gain(Account wallet, int64_t quota) except -1
cpdef bint can_lose(Account wallet, int64_t quota) except -1


cdef inline Purpose purpose_of(Tariff tariff) noexcept:
    cdef Purpose purpose
    purpose.model = text_of(tariff.model)
    purpose.group = text_of(tariff.group)
    purpose.loose = False
    return purpose
