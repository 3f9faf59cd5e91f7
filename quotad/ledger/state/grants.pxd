cimport cython
from libc.stdint cimport int64_t

from quotad.codec.memory cimport Arena, Text
from quotad.codec.messages cimport Grant, Share
from quotad.ledger.containers.numbers cimport int128


# What money is wanted for. With `loose`, an empty model or group stands for any; otherwise for none.
cdef struct Purpose:
    Text model
    Text group
    bint loose


cdef struct Shares:
    Share* items
    size_t count
    int64_t total


@cython.final
@cython.no_gc
cdef class Pot:
    cdef readonly int64_t sequence
    cdef readonly int64_t remaining, held, end_ms
    cdef readonly bint ended
    cdef readonly bytes encoded  # Its Grant.
    cdef int priority
    cdef tuple models, groups


@cython.final
@cython.no_gc
cdef class Claim:
    cdef Pot pot
    cdef int64_t quota
    cdef Claim next


@cython.final
@cython.no_gc
cdef class Grants:
    cdef readonly dict pots  # By sequence number. A spent one stays until it ends, to take refunds.
    cdef readonly list spendable
    cdef readonly int64_t remaining, held
    cdef int64_t next_end_ms
    cdef int64_t unleased  # At a sidecar, whose grants are leases: what the account was last known to have besides.

    cdef Pot add(self, int64_t sequence, const Grant* grant, int64_t remaining, int64_t end_ms)
    cdef int change(self, Pot pot, int64_t quota) except -1
    cdef int arrange(self) except -1
    cdef Pot spendable_pot(self, int64_t sequence)
    cdef int128 free_for(self, Purpose purpose, Claim own) except? -1
    cdef Shares share_out(self, int64_t quota, Purpose purpose, Claim own, Arena arena) except *
