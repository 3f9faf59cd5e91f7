cimport cython
from libc.stdint cimport int64_t

from quotad.codec.messages cimport SavedSecond, Usage


cdef struct Load:
    int64_t requests
    int64_t tokens


@cython.final
@cython.no_gc
cdef class RateWindow:
    cdef SavedSecond* seconds  # Oldest first.
    cdef int count
    cdef int capacity
    cdef Load total

    cdef Load load(self, int64_t now_ms) noexcept
    cdef int64_t wait_ms(self, Load excess, int64_t now_ms) noexcept
    cdef int add(self, Load load, int64_t sequence, int64_t now_ms) except -1
    cdef bint correct(self, int64_t reservation, int64_t tokens, int64_t now_ms) noexcept
    cdef int restore(self, SavedSecond second) except -1


cdef int64_t tokens_in(const Usage* usage) noexcept


cdef inline int64_t size_of_window(RateWindow window) noexcept:
    return 0 if window is None else 64 + window.capacity * sizeof(SavedSecond)
