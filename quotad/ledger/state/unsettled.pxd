cimport cython
from libc.stdint cimport int64_t, uint32_t

from quotad.codec.memory cimport Text
from quotad.ledger.state.accounts cimport Account
from quotad.ledger.state.memory cimport Memory
from quotad.ledger.state.reservations cimport Reservation
from quotad.ledger.state.slots cimport BY_SEQUENCE, Slots


@cython.final
cdef class Reservations:
    cdef Slots slots
    cdef Memory memory

    cdef Reservation at(self, uint32_t slot)
    cdef Reservation find(self, int64_t sequence)
    cdef Reservation with_id(self, Account account, Text request_id, uint32_t id_hash)
    cdef Reservation following(self, Reservation reservation)
    cdef int add(self, Reservation reservation, int64_t ttl_ms) except -1
    cdef int update(self, Reservation reservation) except -1
    cdef int remove(self, Reservation reservation) except -1
    cdef bint is_open(self, uint32_t slot) noexcept
    cdef set books(self)


cdef inline int64_t count_of(Reservations reservations) noexcept:
    return reservations.slots.indexes[<int>BY_SEQUENCE].size
