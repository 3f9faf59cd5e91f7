"""What the ledger must remember for a long while, in as little memory as will lead it to the journal's record.

Things are added to the newest generation, and a whole generation is forgotten at once, when all of it is old enough.
"""

cimport cython
from libc.stdint cimport UINT32_MAX
from libc.stdlib cimport calloc, free

from quotad.ledger.containers.tally cimport Count

cdef enum:
    # Records may come between the choice of a generation and the one that adds to it.
    SEQUENCE_MARGIN = 1 << 24


cdef class Generation:
    def __cinit__(self):
        self.tenants = Tally()

    cdef int64_t size(self) noexcept:
        return self.tenants.capacity * sizeof(Count)


@cython.final
cdef class IdGeneration(Generation):
    """Request ids, in a hash table that never grows. A slot has 32 more bits of the hash, and names the id's record.

    Two ids may have the same hash, so only the record can tell whether a match is real.
    """

    def __cinit__(self, int64_t capacity):
        if capacity < 8:
            raise RuntimeError(f"a generation of ids cannot have {capacity} slots")
        self.slots, self.capacity = <uint64_t*>calloc(capacity, sizeof(uint64_t)), capacity
        if self.slots == NULL:
            raise MemoryError

    def __dealloc__(self):
        free(self.slots)

    cdef int64_t size(self) noexcept:
        return Generation.size(self) + self.capacity * sizeof(uint64_t)

    cdef bint has_room(self, int64_t sequence) noexcept:
        return 5 * self.count < 4 * self.capacity and sequence - self.sequence + SEQUENCE_MARGIN < <int64_t>UINT32_MAX

    cdef int add(self, Digest id, int64_t sequence) except -1:
        if self.count + 1 >= self.capacity or sequence - self.sequence > <int64_t>UINT32_MAX:
            raise RuntimeError("the generation of ids is full")
        cdef int64_t index = home_of(self, id)
        while self.slots[index]:
            index = index + 1 if index + 1 < self.capacity else 0
        self.slots[index] = id.high << 32 | <uint64_t>(sequence - self.sequence)
        return 0

    cdef int64_t next_match(self, Digest id, int64_t* index) noexcept:
        """The next record that may have the id, or 0. `index` starts at `home_of`."""
        cdef uint64_t slot
        while True:
            slot = self.slots[index[0]]
            if slot == 0:
                return 0
            index[0] = index[0] + 1 if index[0] + 1 < self.capacity else 0
            if (slot ^ id.high << 32) >> 32 == 0:
                return self.sequence + <int64_t>(slot & UINT32_MAX)


@cython.final
cdef class HoldGeneration(Generation):
    """Reservations that expired unsettled, and are still as their Reserved records have them."""

    def __cinit__(self):
        self.expired, self.books = SequenceSet(), {}

    cdef int64_t size(self) noexcept:
        return Generation.size(self) + self.expired.size
