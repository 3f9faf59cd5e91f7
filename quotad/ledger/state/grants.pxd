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


# When a request that is being paid for was reserved.
cdef struct Occasion:
    int64_t sequence
    int64_t reserved_ms


@cython.final
@cython.no_gc
cdef class Pot:
    cdef readonly int64_t sequence
    cdef readonly int64_t remaining, end_ms
    cdef readonly int64_t held  # It passes `remaining` once a charge has taken what a hold had claimed.
    cdef int64_t leased  # The part of `held` that nothing may take.
    cdef int64_t lapsed  # What expired unspent, if it is `kept`.
    cdef int64_t period_ms  # The end of the period that it was issued for.
    cdef readonly bint ended
    cdef bint kept  # It ran out of time, and can still pay for what was reserved before then.
    cdef bint interrupted  # A jump of the clock ended it.
    cdef readonly bint by_plan
    cdef int priority
    cdef int64_t follows  # The pot of the period before, or 0.
    cdef int64_t rollover, rolled_in  # The most that it may take from that one, and what it has.
    cdef readonly bytes encoded  # Its Grant.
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
    cdef readonly dict pots  # By sequence number. A spent one stays, to take refunds.
    cdef readonly list spendable
    cdef readonly set shelved  # The sequence numbers of spent grants that only the journal has. None if there are none.
    cdef readonly int64_t remaining, held
    cdef int64_t next_end_ms
    cdef int64_t kept_until_ms  # The last end of a kept pot.
    cdef int64_t unleased  # At a sidecar, whose grants are leases: what the account was last known to have besides.
    cdef int64_t counted_bytes
    cdef int64_t setbacks  # Those of the clock, when its dates were last checked. It is not saved.

    cdef Pot add(self, int64_t sequence, const Grant* grant, int64_t remaining, int64_t end_ms)
    cdef int set_terms(self, Pot pot, const Grant* grant, int64_t end_ms) except -1
    cdef int change(self, Pot pot, int64_t quota) except -1
    cdef int arrange(self) except -1
    cdef int64_t size(self) except -1
    cdef Pot pot_at(self, int64_t sequence)
    cdef int128 covered(self, Claim own) except? -1
    cdef int128 free_for(self, Purpose purpose, Claim own) except? -1
    cdef Shares share_out(self, int64_t quota, Purpose purpose, Claim own, Arena arena) except *
    cdef Shares pay_out(
        self, int64_t quota, Purpose purpose, Claim own, Occasion occasion, int64_t now_ms, Arena arena
    ) except *


cdef int64_t unclaimed(Pot pot, Claim own) except -1
