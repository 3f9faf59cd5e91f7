cimport cython
from cpython.ref cimport PyObject
from libc.stdint cimport int64_t, uint32_t, uint64_t

from quotad.ledger.containers.table cimport Entry, Table
from quotad.ledger.state.accounts cimport Account
from quotad.ledger.state.grants cimport Claim
from quotad.pricing.book cimport Tariff


# A remembered id and its first answer. Its key and `digest_high` are a 128-bit keyed hash of the account and id.
@cython.final
@cython.no_gc
cdef class Request(Entry):
    cdef uint64_t digest_high
    cdef readonly uint64_t fingerprint
    cdef int64_t sequence
    cdef readonly int64_t quota
    cdef readonly int64_t left  # What was available afterwards, or for an adjustment the balance.
    cdef readonly int64_t detail  # A Reserve's max_output_tokens, a Charge's time, or what of a refund expired.
    cdef uint32_t marks  # A Reserve's waived reason, or a Charge's marks.


# An unsettled reservation. Its key is the sequence number of its Reserved record.
@cython.final
@cython.no_gc
cdef class Reservation(Entry):
    cdef readonly Account account
    cdef readonly Tariff tariff
    cdef readonly bytes carried  # An encoded Carried.
    cdef Claim claims
    cdef Request request
    cdef readonly int64_t quota  # Held unless `expired`.
    cdef int64_t tokens
    cdef readonly int64_t created_ms
    cdef readonly int64_t deadline_ms  # When it expires or, once `expired`, when it is forgotten.
    cdef readonly bint expired
    cdef uint32_t heap_index  # Or IN_TURN.
    cdef PyObject* older
    cdef PyObject* newer


@cython.final
@cython.no_gc
cdef class Reservations:
    cdef readonly Table by_sequence
    cdef list by_deadline
    cdef PyObject* oldest
    cdef PyObject* newest
    cdef PyObject* first_in_turn
    cdef int64_t last_turn_ms

    cdef int add(self, Reservation reservation) except -1
    cdef int remove(self, Reservation reservation) except -1
    cdef int reschedule(self, Reservation reservation) except -1
    cdef void leave_turn(self, Reservation reservation) noexcept
    cdef void sift(self, Reservation reservation) noexcept
    cdef Reservation due(self, int64_t now_ms)
    cdef Reservation following(self, Reservation reservation)
