cimport cython
from libc.stdint cimport int64_t


@cython.final
cdef class SequenceSet:
    cdef readonly dict pages  # Page number -> bytearray, oldest first.
    cdef readonly int64_t size  # In bytes of memory.

    cdef bint has(self, int64_t sequence) except -1
    cdef int add(self, int64_t sequence) except -1
    cdef int remove(self, int64_t sequence) except -1
    cdef int restore(self, int64_t number, bytes page) except -1
    cdef int64_t drop_oldest_page(self) except -1
    cdef int64_t highest(self) except -1
