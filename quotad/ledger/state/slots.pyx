"""The array of unsettled reservations, and its indexes: by sequence number, request id, age and deadline.

The hash tables grow a bucket at a time, as Table does. Most holds last equally long, and so fall due in turn, oldest
first. Only the others go in the heap of deadlines.
"""

cimport cython
from libc.stdlib cimport free, realloc
from libc.string cimport memset


cdef extern from *:
    void prefetch "__builtin_prefetch"(const void* address) noexcept


cdef enum:
    FIRST_SIZE = 64
    SPLITS_AHEAD = 8
    IN_TURN = 0x7FFFFFFF
    # A longer hold, if it stood in turn, would send every later one to the heap while it lasted.
    LONGEST_TURN_MS = 3_600_000


cdef void* resized(void* block, size_t size) except NULL:
    """Pages take memory only once they are written."""
    block = realloc(block, size)
    if block == NULL:
        raise MemoryError
    return block


cdef inline size_t hash_of(const Slot* slot, Key key) noexcept:
    return <size_t>slot.sequence if key == BY_SEQUENCE else <size_t>slot.id_hash


cdef inline bint is_sooner(Slots slots, uint32_t left, uint32_t right) noexcept:
    if slots.at[left].deadline_ms != slots.at[right].deadline_ms:
        return slots.at[left].deadline_ms < slots.at[right].deadline_ms
    return slots.at[left].sequence < slots.at[right].sequence


cdef inline void place(Slots slots, size_t index, uint32_t slot) noexcept:
    slots.heap[index] = slot
    slots.at[slot].heap_index = index


cdef inline void push(Slots slots, Key key, uint32_t slot) noexcept:
    cdef uint32_t* bucket = bucket_in(slots, key, hash_of(&slots.at[slot], key))
    slots.at[slot].next_in_bucket[<int>key] = bucket[0]
    bucket[0] = slot


@cython.final
cdef class Slots:
    def __cinit__(self):
        cdef int key
        for key in range(2):
            self.indexes[key].buckets = <uint32_t*>resized(NULL, 2 * FIRST_SIZE * sizeof(uint32_t))
            memset(self.indexes[key].buckets, 0, FIRST_SIZE * sizeof(uint32_t))
            self.indexes[key].bucket_count, self.indexes[key].low_mask = FIRST_SIZE, FIRST_SIZE - 1
        self.grow()
        memset(self.at, 0, sizeof(Slot))
        self.end, self.accounts[0] = 1, 0

    def __dealloc__(self):
        free(self.at)
        free(self.accounts)
        free(self.heap)
        free(self.indexes[0].buckets)
        free(self.indexes[1].buckets)

    cdef int grow(self) except -1:
        cdef size_t capacity = 2 * <size_t>self.capacity if self.capacity else <size_t>FIRST_SIZE
        if capacity > <size_t>IN_TURN:
            raise MemoryError
        self.at = <Slot*>resized(self.at, capacity * sizeof(Slot))
        self.accounts = <uint32_t*>resized(self.accounts, capacity * sizeof(uint32_t))
        self.heap = <uint32_t*>resized(self.heap, capacity * sizeof(uint32_t))
        self.capacity = capacity
        return 0

    cdef uint32_t add(self, int64_t sequence, int64_t deadline_ms, int64_t ttl_ms) except 0:
        cdef uint32_t slot = self.first_free
        if slot:
            self.first_free = self.at[slot].newer
        else:
            if self.end == self.capacity:
                self.grow()
            slot = self.end
            self.end += 1
        cdef Slot* added = &self.at[slot]
        memset(added, 0, sizeof(Slot))
        added.sequence, added.deadline_ms, added.older, added.heap_index = sequence, deadline_ms, self.newest, IN_TURN
        self.link(BY_SEQUENCE, slot)
        if self.newest:
            self.at[self.newest].newer = slot
        else:
            self.oldest = slot
        self.newest = slot
        if not self.first_in_turn:
            self.first_in_turn, self.last_turn_ms = slot, deadline_ms
        if self.last_turn_ms <= deadline_ms and ttl_ms <= LONGEST_TURN_MS:
            self.last_turn_ms = deadline_ms
        else:
            self.reschedule(slot)
        return slot

    cdef void remove(self, uint32_t slot) noexcept:
        cdef Slot* gone = &self.at[slot]
        cdef uint32_t last
        if gone.older:
            self.at[gone.older].newer = gone.newer
        else:
            self.oldest = gone.newer
        if gone.newer:
            self.at[gone.newer].older = gone.older
        else:
            self.newest = gone.older
        if gone.heap_index == IN_TURN:
            self.leave_turn(slot)
        else:
            self.heap_size -= 1
            last = self.heap[self.heap_size]
            if last != slot:
                place(self, gone.heap_index, last)
                self.sift(last)
        self.unlink(BY_SEQUENCE, slot)
        gone.tariff, gone.newer = NULL, self.first_free
        self.first_free, self.accounts[slot] = slot, 0

    cdef int link(self, Key key, uint32_t slot) except -1:
        if self.indexes[<int>key].size >= self.indexes[<int>key].bucket_count:
            self.split_bucket(key)
        push(self, key, slot)
        self.indexes[<int>key].size += 1
        return 0

    cdef void unlink(self, Key key, uint32_t slot) noexcept:
        cdef uint32_t* link = bucket_in(self, key, hash_of(&self.at[slot], key))
        while link[0] != slot:
            link = &self.at[link[0]].next_in_bucket[<int>key]
        link[0] = self.at[slot].next_in_bucket[<int>key]
        self.indexes[<int>key].size -= 1

    cdef int split_bucket(self, Key key) except -1:
        cdef Index* index = &self.indexes[<int>key]
        if index.bucket_count == 2 * (index.low_mask + 1):
            index.buckets = <uint32_t*>resized(index.buckets, 2 * index.bucket_count * sizeof(uint32_t))
            index.low_mask = index.bucket_count - 1
        cdef uint32_t* bucket = &index.buckets[index.bucket_count & index.low_mask]
        cdef uint32_t slot, following = bucket[0]
        # Two links of the chains that are split soon, which would otherwise each wait for memory.
        prefetch(&self.at[index.buckets[(index.bucket_count + 2 * SPLITS_AHEAD) & index.low_mask]])
        slot = index.buckets[(index.bucket_count + SPLITS_AHEAD) & index.low_mask]
        prefetch(&self.at[self.at[slot].next_in_bucket[<int>key]])
        bucket[0] = index.buckets[index.bucket_count] = 0
        index.bucket_count += 1
        while following:
            slot = following
            following = self.at[slot].next_in_bucket[<int>key]
            push(self, key, slot)
        return 0

    cdef void reschedule(self, uint32_t slot) noexcept:
        """Call it after a deadline changed."""
        if self.at[slot].heap_index == IN_TURN:
            self.leave_turn(slot)
            place(self, self.heap_size, slot)
            self.heap_size += 1
        self.sift(slot)

    cdef void leave_turn(self, uint32_t slot) noexcept:
        if self.first_in_turn != slot:
            return
        self.first_in_turn = self.at[slot].newer
        while self.first_in_turn and self.at[self.first_in_turn].heap_index != IN_TURN:
            self.first_in_turn = self.at[self.first_in_turn].newer

    cdef void sift(self, uint32_t slot) noexcept:
        cdef size_t child, index = self.at[slot].heap_index
        while index and is_sooner(self, slot, self.heap[(index - 1) >> 1]):
            place(self, index, self.heap[(index - 1) >> 1])
            index = (index - 1) >> 1
        while 2 * index + 1 < self.heap_size:
            child = 2 * index + 1
            if child + 1 < self.heap_size and is_sooner(self, self.heap[child + 1], self.heap[child]):
                child += 1
            if not is_sooner(self, self.heap[child], slot):
                break
            place(self, index, self.heap[child])
            index = child
        place(self, index, slot)

    cdef uint32_t due(self, int64_t now_ms) noexcept:
        cdef uint32_t soonest = self.first_in_turn
        if self.heap_size and (soonest == 0 or is_sooner(self, self.heap[0], soonest)):
            soonest = self.heap[0]
        return soonest if self.at[soonest].deadline_ms <= now_ms else 0
