cimport cython
from libc.stdint cimport int64_t

from quotad.codec.messages cimport Operation, Result
from quotad.ledger.ledger cimport Ledger
from quotad.ledger.state.accounts cimport Account


@cython.final
cdef class Errand:
    cdef readonly bytes operation  # An encoded BatchRequest of one.
    cdef readonly bytes refusal  # An encoded BatchResponse of one: the answer if nothing better is found.
    cdef readonly str token  # The caller's, by name.
    cdef readonly Account scope
    # What the gate found, for whoever runs the errand.
    cdef readonly int64_t node
    cdef readonly Account account
    cdef size_t index
    cdef object call


cdef class Gate:
    cdef object start_errand

    cdef bint run(self, Ledger ledger, const Operation* operation, Result* result) except -1
    cdef Errand divert(self, Ledger ledger, const Operation* operation)
