cimport cython
from libc.stdint cimport int64_t, uint32_t, uint64_t


# The answer to a Commit or Release. It fills one cache line.
cdef struct Settlement:
    int64_t reservation
    uint64_t fingerprint
    int64_t receipt  # 0 for a Release.
    int64_t quota  # Charged, or released.
    int64_t reserved
    int64_t available
    uint32_t account
    uint32_t marks
    int64_t next_in_bucket  # An earlier position.


@cython.final
@cython.no_gc
cdef class Settlements:
    cdef Settlement* ring
    cdef int64_t* buckets  # The newest position of each.
    cdef int64_t mask
    cdef int64_t limit
    cdef int64_t oldest, newest  # Positions count from 1, and never wrap.

    cdef Settlement* add(self, Settlement settlement) noexcept
    cdef const Settlement* find(self, int64_t reservation) noexcept
    cdef Settlements with_limit(self, int64_t limit)


cdef inline Settlement* settlement_at(Settlements settlements, int64_t position) noexcept:
    return &settlements.ring[position & settlements.mask]
