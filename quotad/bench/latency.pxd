cimport cython
from libc.stdint cimport int64_t

cdef enum:
    STEPS_PER_DOUBLING = 256
    BUCKETS = 56 * STEPS_PER_DOUBLING


@cython.final
cdef class Histogram:
    cdef int64_t[BUCKETS] counts
    cdef readonly int64_t count
    cdef readonly int64_t max_ns

    cpdef void record(self, int64_t latency_ns) noexcept
