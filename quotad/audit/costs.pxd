cimport cython
from libc.stdint cimport int64_t

from quotad.codec.messages cimport Receipt
from quotad.pricing.book cimport Book


@cython.final
cdef class CostSums:
    cdef readonly dict channels
    cdef dict recostings
    cdef object book_at
    cdef Book book

    cdef int add_receipt(self, const Receipt* receipt, int64_t sequence, int64_t time_ms) except -1
