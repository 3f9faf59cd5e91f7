"""The unsettled reservations that are in memory. Each is packed into a Slot and one small block.

The block has, in order: a Keyed if it has a request id, an Extras if it needs one, and its encoded Carried.
"""

cimport cython
from cpython.mem cimport PyMem_Free, PyMem_Malloc
from cpython.ref cimport Py_INCREF, Py_XDECREF, PyObject
from libc.stdint cimport uint64_t
from libc.string cimport memcpy

from quotad.codec.memory cimport Arena, same_text, text_at
from quotad.codec.messages cimport decode_Carried
from quotad.ledger.state.grants cimport Claim
from quotad.ledger.state.slots cimport BY_ID, Slot, bucket_in, slot_of
from quotad.pricing.book cimport Tariff

cdef enum:
    FLAG_BITS = 8  # Beneath the block's size.
    EXPIRED = 1
    SUSPENDED = 2
    AS_RESERVED = 4
    HAS_ID = 8
    HAS_EXTRAS = 16
    RARE_TARIFF = 32  # Few holds share its tariff, so it answers for that memory too.

    OVERHEAD_BYTES = 104  # The slot, its indexes, and the allocator's rounding.
    CLAIM_BYTES = 48
    TARIFF_BYTES = 1024
    RARE_REFERENCES = 8

cdef struct Keyed:
    uint64_t fingerprint
    int64_t left

cdef struct Extras:
    PyObject* claims
    int64_t first_quota
    int64_t first_output_tokens
    int waived_reason

cdef Arena arena = Arena()


cdef inline Extras* extras_of(const Slot* slot) noexcept:
    return <Extras*>(slot.packed + (sizeof(Keyed) if slot.size_and_flags & HAS_ID else 0))


cdef int64_t size_of(const Slot* slot) noexcept:
    cdef int64_t size = OVERHEAD_BYTES + (slot.size_and_flags >> FLAG_BITS)
    cdef PyObject* claim = extras_of(slot).claims if slot.size_and_flags & HAS_EXTRAS else <PyObject*>None
    while claim != <PyObject*>None:
        size += CLAIM_BYTES
        claim = <PyObject*>(<Claim>claim).next
    return size + (TARIFF_BYTES if slot.size_and_flags & RARE_TARIFF else 0)


cdef int pack(Reservation reservation, Slot* slot) except -1:
    """It overwrites the slot's block and tariff, and frees neither."""
    cdef bint has_extras = (
        reservation.claims is not None or reservation.first.waived_reason or reservation.first.output_tokens >= 0
    )
    cdef Text carried = reservation.encoded_carried
    cdef size_t offset = (sizeof(Keyed) if reservation.has_id else 0) + (sizeof(Extras) if has_extras else 0)
    if (offset + carried.size) >> (32 - FLAG_BITS):
        raise RuntimeError(f"reservation {reservation.key} carries too much")
    cdef char* block = <char*>PyMem_Malloc(offset + carried.size)
    if block == NULL:
        raise MemoryError
    slot.packed, slot.tariff = block, <PyObject*>reservation.tariff
    slot.quota, slot.created_ms = reservation.quota, reservation.created_ms
    slot.id_hash, slot.tenant = reservation.id_hash, reservation.tenant
    slot.size_and_flags = (
        (offset + carried.size) << FLAG_BITS
        | (EXPIRED if reservation.expired else 0)
        | (SUSPENDED if reservation.suspended else 0)
        | (AS_RESERVED if reservation.as_reserved else 0)
        | (HAS_ID if reservation.has_id else 0)
        | (HAS_EXTRAS if has_extras else 0)
        | (RARE_TARIFF if slot.tariff.ob_refcnt < RARE_REFERENCES else 0)
    )
    Py_INCREF(reservation.tariff)
    if reservation.has_id:
        (<Keyed*>block)[0] = Keyed(reservation.first.fingerprint, reservation.first.left)
    if has_extras:
        Py_INCREF(reservation.claims)
        extras_of(slot)[0] = Extras(
            <PyObject*>reservation.claims,
            reservation.first.quota,
            reservation.first.output_tokens,
            reservation.first.waived_reason,
        )
    reservation.encoded_carried.data = <char*>memcpy(block + offset, carried.data, carried.size)
    return 0


cdef void free_parts(const Slot* slot) noexcept:
    if slot.size_and_flags & HAS_EXTRAS:
        Py_XDECREF(extras_of(slot).claims)
    Py_XDECREF(slot.tariff)
    PyMem_Free(slot.packed)


@cython.final
@cython.no_gc_clear
cdef class Reservations:
    def __init__(self, Memory memory not None):
        self.slots, self.memory = Slots(), memory

    def __dealloc__(self):
        cdef uint32_t slot
        for slot in range(0 if self.slots is None else self.slots.end):
            if self.slots.at[slot].tariff != NULL:
                free_parts(&self.slots.at[slot])

    @cython.wraparound(False)
    cdef Reservation at(self, uint32_t slot):
        """None for slot 0, or a free one."""
        cdef const Slot* kept = &self.slots.at[slot]
        if kept.tariff == NULL:
            return None
        cdef Reservation copy = Reservation.__new__(Reservation)
        cdef uint32_t flags = kept.size_and_flags
        cdef size_t offset = 0
        cdef const Extras* extras
        copy.slot, copy.key, copy.quota = slot, kept.sequence, kept.quota
        copy.account = <Account>self.memory.accounts[<Py_ssize_t>self.slots.accounts[slot] - 1]
        copy.tariff = <Tariff>kept.tariff
        copy.created_ms, copy.deadline_ms = kept.created_ms, kept.deadline_ms
        copy.id_hash, copy.tenant = kept.id_hash, kept.tenant
        copy.expired, copy.suspended = flags & EXPIRED != 0, flags & SUSPENDED != 0
        copy.as_reserved, copy.has_id = flags & AS_RESERVED != 0, flags & HAS_ID != 0
        copy.first.output_tokens = -1
        if copy.has_id:
            copy.first.fingerprint, copy.first.left = (<Keyed*>kept.packed).fingerprint, (<Keyed*>kept.packed).left
            offset = sizeof(Keyed)
        if flags & HAS_EXTRAS:
            extras = extras_of(kept)
            copy.claims, copy.first.waived_reason = <Claim>extras.claims, extras.waived_reason
            copy.first.quota, copy.first.output_tokens = extras.first_quota, extras.first_output_tokens
            offset += sizeof(Extras)
        copy.encoded_carried = text_at(kept.packed + offset, (flags >> FLAG_BITS) - offset)
        return copy

    cdef Reservation find(self, int64_t sequence):
        return self.at(slot_of(self.slots, sequence))

    cdef Reservation with_id(self, Account account, Text request_id, uint32_t id_hash):
        cdef uint32_t slot = bucket_in(self.slots, BY_ID, id_hash)[0]
        cdef Reservation found
        while slot:
            if self.slots.at[slot].id_hash == id_hash and self.slots.accounts[slot] == account.number:
                found = self.at(slot)
                arena.reset()
                if same_text(decode_Carried(found.encoded_carried, arena).request_id, request_id):
                    return found
            slot = self.slots.at[slot].next_in_bucket[<int>BY_ID]
        return None

    cdef Reservation following(self, Reservation reservation):
        """The next newer one, or None. The oldest follows None."""
        return self.at(self.slots.oldest if reservation is None else self.slots.at[reservation.slot].newer)

    cdef int add(self, Reservation reservation, int64_t ttl_ms) except -1:
        cdef uint32_t slot = self.slots.add(reservation.key, reservation.deadline_ms, ttl_ms)
        reservation.slot, self.slots.accounts[slot] = slot, reservation.account.number
        pack(reservation, &self.slots.at[slot])
        if reservation.has_id:
            self.slots.link(BY_ID, slot)
        return self.memory.count(reservation.tenant, size_of(&self.slots.at[slot]))

    cdef int update(self, Reservation reservation) except -1:
        """Keeps the changes that were made to a copy. It may lose its request id, and cannot gain one."""
        cdef Slot* slot = &self.slots.at[reservation.slot]
        cdef Slot before = slot[0]
        if before.size_and_flags & HAS_ID and not reservation.has_id:
            self.slots.unlink(BY_ID, reservation.slot)
        pack(reservation, slot)
        self.memory.count(reservation.tenant, size_of(slot) - size_of(&before))
        free_parts(&before)
        if slot.deadline_ms != reservation.deadline_ms:
            slot.deadline_ms = reservation.deadline_ms
            self.slots.reschedule(reservation.slot)
        return 0

    cdef int remove(self, Reservation reservation) except -1:
        cdef Slot* slot = &self.slots.at[reservation.slot]
        self.memory.count(slot.tenant, -size_of(slot))
        if slot.size_and_flags & HAS_ID:
            self.slots.unlink(BY_ID, reservation.slot)
        free_parts(slot)
        self.slots.remove(reservation.slot)
        reservation.slot, reservation.encoded_carried.size = 0, 0
        return 0

    cdef bint is_open(self, uint32_t slot) noexcept:
        return not self.slots.at[slot].size_and_flags & EXPIRED

    cdef set books(self):
        """The price books that they pin."""
        cdef set found = set()
        cdef PyObject* last = NULL
        cdef uint32_t slot
        for slot in range(self.slots.end):
            if self.slots.at[slot].tariff != NULL and <PyObject*>(<Tariff>self.slots.at[slot].tariff).book != last:
                last = <PyObject*>(<Tariff>self.slots.at[slot].tariff).book
                found.add(<object>last)
        return found

    def __len__(self):
        return count_of(self)

    def after(self, int64_t sequence, Py_ssize_t count):
        """The oldest `count` of those made after `sequence`."""
        cdef uint32_t slot = slot_of(self.slots, sequence) or self.slots.oldest
        cdef list found = []
        while slot and len(found) < count:
            if self.slots.at[slot].sequence > sequence:
                found.append(self.at(slot))
            slot = self.slots.at[slot].newer
        return found
