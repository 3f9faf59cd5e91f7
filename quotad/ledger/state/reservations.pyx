"""What the ledger remembers of each request."""

cimport cython
from libc.string cimport memcpy

from quotad.codec.memory cimport allocate, text_at, to_bytes
from quotad.codec.messages cimport decode_Carried
from quotad.ledger.state.rates cimport tokens_in

cdef Arena scratch_arena = Arena()


@cython.final
@cython.no_gc
cdef class Request(Entry):
    pass


@cython.final
@cython.no_gc
@cython.freelist(8)
cdef class Reservation:
    @property
    def carried(self):
        """An encoded Carried. Read it before the state changes."""
        return to_bytes(self.encoded_carried)


cdef Carried* carried_by(Reservation reservation, Arena arena) except NULL:
    """It outlasts the reservation, so it can go into the record that ends it."""
    cdef Text encoded = reservation.encoded_carried
    cdef void* copy = memcpy(allocate(arena, encoded.size + 1), encoded.data, encoded.size)
    return decode_Carried(text_at(<char*>copy, encoded.size), arena)


cdef int64_t tokens_of(Reservation reservation) except -1:
    scratch_arena.reset()
    return tokens_in(decode_Carried(reservation.encoded_carried, scratch_arena).estimate)


cdef FirstAnswer first_answer(Reservation reservation) except *:
    """With every field filled in."""
    cdef FirstAnswer first = reservation.first
    if first.output_tokens < 0:
        scratch_arena.reset()
        first.quota = reservation.quota
        first.output_tokens = decode_Carried(reservation.encoded_carried, scratch_arena).estimate.output_tokens
    return first
