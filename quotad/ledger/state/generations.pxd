cimport cython
from libc.stdint cimport int64_t, uint64_t

from quotad.ledger.containers.numbers cimport int128
from quotad.ledger.containers.sequence_set cimport SequenceSet
from quotad.ledger.containers.siphash cimport Digest
from quotad.ledger.containers.tally cimport Tally


cdef class Generation:
    cdef readonly int64_t sequence  # Of the record that opened it.
    cdef int64_t opened_ms, last_ms  # In steady time.
    cdef readonly int64_t count
    cdef Tally tenants  # What each has put in.
    cdef int64_t counted_bytes  # Its part of `Memory.total`.

    cdef int64_t size(self) noexcept


@cython.final
cdef class IdGeneration(Generation):
    cdef uint64_t* slots
    cdef readonly int64_t capacity

    cdef bint has_room(self, int64_t sequence) noexcept
    cdef int add(self, Digest id, int64_t sequence) except -1
    cdef int64_t next_match(self, Digest id, int64_t* index) noexcept


@cython.final
cdef class HoldGeneration(Generation):
    cdef SequenceSet expired
    cdef dict books  # The price books that they pin, by version.


cdef inline int64_t home_of(IdGeneration generation, Digest id) noexcept:
    """The slot at which a search starts."""
    return <int64_t>(<int128>id.low * generation.capacity >> 64)
