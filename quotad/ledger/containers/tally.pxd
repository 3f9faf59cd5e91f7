cimport cython
from libc.stdint cimport uint32_t


# A free one has the key 0.
cdef struct Count:
    uint32_t key
    uint32_t items
    uint32_t bytes


@cython.final
cdef class Tally:
    cdef Count* counts
    cdef size_t capacity  # A power of two.
    cdef size_t size

    cdef Count* find(self, uint32_t key) noexcept
    cdef int add(self, Count more) except -1
    cdef list in_order(self)
