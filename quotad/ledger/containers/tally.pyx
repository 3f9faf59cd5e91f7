"""Counts of items and bytes, by a small number. A dict would take eight times the memory, and long to walk."""

cimport cython
from libc.stdint cimport uint64_t
from libc.stdlib cimport calloc, free

cdef enum:
    FIRST_CAPACITY = 16


cdef Count* new_counts(size_t capacity) except NULL:
    cdef Count* counts = <Count*>calloc(capacity, sizeof(Count))
    if counts == NULL:
        raise MemoryError
    return counts


@cython.final
cdef class Tally:
    def __cinit__(self):
        self.counts, self.capacity = new_counts(FIRST_CAPACITY), FIRST_CAPACITY

    def __dealloc__(self):
        free(self.counts)

    cdef Count* find(self, uint32_t key) noexcept:
        """The key's count, or else a free one, which is all zeros."""
        cdef size_t index = (<uint64_t>key * 0x9E3779B97F4A7C15ULL >> 32) & (self.capacity - 1)
        while self.counts[index].key != key and self.counts[index].key != 0:
            index = (index + 1) & (self.capacity - 1)
        return &self.counts[index]

    cdef int add(self, Count more) except -1:
        cdef Count* old = self.counts
        cdef Count* found
        cdef size_t old_capacity = self.capacity
        if 4 * self.size >= 3 * old_capacity:
            self.counts, self.capacity = new_counts(2 * old_capacity), 2 * old_capacity
            for count in old[:old_capacity]:
                if count.key:
                    self.find(count.key)[0] = count
            free(old)
        found = self.find(more.key)
        self.size += found.key == 0
        found[0] = Count(more.key, found.items + more.items, found.bytes + more.bytes)
        return 0

    cdef list in_order(self):
        cdef list keys = []
        for count in self.counts[:self.capacity]:
            if count.key:
                keys.append(count.key)
        keys.sort()
        return keys
