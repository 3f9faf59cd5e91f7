cimport cython
from libc.stdint cimport int64_t

from quotad.codec.messages cimport Record


@cython.final
cdef class SessionSums:
    cdef object sessions  # (account number, id) -> Run, the least recently used first.
    cdef dict holds  # Reservation -> (its Run, the amount held).
    cdef object on_fault

    cdef int add(self, const Record* record, int64_t sequence) except -1
    cdef object run_of(self, int64_t account, bytes id, bint opens)
    cdef int free(self, int64_t reservation) except -1
