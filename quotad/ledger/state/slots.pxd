cimport cython
from cpython.ref cimport PyObject
from libc.stdint cimport int64_t, uint32_t

cdef enum Key:
    BY_SEQUENCE = 0
    BY_ID = 1


# The fixed part of a packed reservation. Slots name each other by number, and 0 is none.
cdef struct Slot:
    int64_t sequence
    uint32_t[2] next_in_bucket  # By Key.
    uint32_t id_hash
    uint32_t size_and_flags
    char* packed
    PyObject* tariff  # NULL if the slot is free.
    int64_t quota
    int64_t created_ms
    int64_t deadline_ms
    uint32_t older, newer
    uint32_t heap_index  # Or IN_TURN.
    uint32_t tenant


cdef struct Index:
    uint32_t* buckets
    size_t bucket_count
    size_t low_mask
    size_t size


@cython.final
cdef class Slots:
    cdef Slot* at
    cdef uint32_t* accounts  # By slot, apart so that they are quick to scan. 0 for a free one.
    cdef uint32_t end, capacity, first_free
    cdef Index[2] indexes
    cdef uint32_t oldest, newest, first_in_turn
    cdef int64_t last_turn_ms
    cdef uint32_t* heap
    cdef size_t heap_size

    cdef uint32_t add(self, int64_t sequence, int64_t deadline_ms, int64_t ttl_ms) except 0
    cdef void remove(self, uint32_t slot) noexcept
    cdef int grow(self) except -1
    cdef int link(self, Key key, uint32_t slot) except -1
    cdef void unlink(self, Key key, uint32_t slot) noexcept
    cdef int split_bucket(self, Key key) except -1
    cdef void reschedule(self, uint32_t slot) noexcept
    cdef void leave_turn(self, uint32_t slot) noexcept
    cdef void sift(self, uint32_t slot) noexcept
    cdef uint32_t due(self, int64_t now_ms) noexcept


cdef inline uint32_t* bucket_in(Slots slots, Key key, size_t hash) noexcept:
    cdef Index* index = &slots.indexes[<int>key]
    cdef size_t place = hash & (2 * index.low_mask + 1)
    return &index.buckets[place if place < index.bucket_count else hash & index.low_mask]


cdef inline uint32_t slot_of(Slots slots, int64_t sequence) noexcept:
    cdef uint32_t slot = bucket_in(slots, BY_SEQUENCE, sequence)[0]
    while slot and slots.at[slot].sequence != sequence:
        slot = slots.at[slot].next_in_bucket[<int>BY_SEQUENCE]
    return slot
