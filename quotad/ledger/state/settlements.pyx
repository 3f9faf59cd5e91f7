"""The answers to the most recent Commits and Releases, for retries.

They lie in a ring, chained by position from newer to older. Forgetting one takes no work: a chain simply ends at the
first position that is too old. The ring's pages take memory only once they are written.
"""

cimport cython
from libc.stdlib cimport calloc, free


@cython.final
@cython.no_gc
cdef class Settlements:
    def __cinit__(self, int64_t limit):
        cdef int64_t capacity = 1
        while capacity < limit:
            capacity *= 2
        self.ring = <Settlement*>calloc(capacity, sizeof(Settlement))
        self.buckets = <int64_t*>calloc(capacity, sizeof(int64_t))
        if self.ring == NULL or self.buckets == NULL:
            raise MemoryError
        self.mask, self.limit, self.oldest = capacity - 1, limit, 1

    def __dealloc__(self):
        free(self.ring)
        free(self.buckets)

    cdef Settlement* add(self, Settlement settlement) noexcept:
        self.newest += 1
        self.oldest = max(self.oldest, self.newest - self.limit + 1)
        cdef int64_t* bucket = &self.buckets[settlement.reservation & self.mask]
        cdef Settlement* added = settlement_at(self, self.newest)
        added[0] = settlement
        added.next_in_bucket = bucket[0]
        bucket[0] = self.newest
        return added

    cdef const Settlement* find(self, int64_t reservation) noexcept:
        """NULL if there is none. The result lasts until the next `add`."""
        cdef int64_t position = self.buckets[reservation & self.mask]
        cdef const Settlement* settlement
        while position >= self.oldest:
            settlement = settlement_at(self, position)
            if settlement.reservation == reservation:
                return settlement
            position = settlement.next_in_bucket
        return NULL

    cdef Settlements with_limit(self, int64_t limit):
        if limit == self.limit:
            return self
        cdef Settlements resized = Settlements(limit)
        cdef int64_t position
        for position in range(self.oldest, self.newest + 1):
            resized.add(settlement_at(self, position)[0])
        return resized
