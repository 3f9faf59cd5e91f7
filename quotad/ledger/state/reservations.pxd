cimport cython
from libc.stdint cimport int64_t, uint32_t, uint64_t

from quotad.codec.memory cimport Arena, Text
from quotad.codec.messages cimport Carried
from quotad.ledger.containers.table cimport Entry
from quotad.ledger.state.accounts cimport Account
from quotad.ledger.state.grants cimport Claim
from quotad.pricing.book cimport Tariff


# A remembered id and its first answer. Its key and `digest_high` are a 128-bit keyed hash of the account and id.
@cython.final
@cython.no_gc
cdef class Request(Entry):
    cdef uint64_t digest_high
    cdef readonly uint64_t fingerprint
    cdef readonly int64_t sequence
    cdef readonly int64_t quota
    cdef readonly int64_t left  # What was available afterwards, or for an adjustment the balance.
    cdef readonly int64_t detail  # A Charge's steady time, or what of a refund expired.
    cdef uint32_t marks
    cdef uint32_t tenant  # 0 if it is not known.


# The answer to a Reserve, kept while it is open if it has a request id.
cdef struct FirstAnswer:
    uint64_t fingerprint
    int64_t left
    int64_t quota
    int64_t output_tokens  # -1 if it is that of the estimate, and `quota` is that of the hold.
    int waived_reason


# A copy of an unsettled reservation, which `Reservations` keeps packed. It does not follow later records.
@cython.final
@cython.no_gc
cdef class Reservation:
    cdef readonly int64_t key  # The sequence number of its Reserved record.
    cdef readonly Account account
    cdef readonly Tariff tariff
    cdef Claim claims
    cdef Text encoded_carried  # Borrowed, until the next record about it.
    cdef readonly int64_t quota  # Held unless `expired`.
    cdef readonly int64_t created_ms
    cdef readonly int64_t deadline_ms  # In steady time: when it expires or, once `expired`, when it is forgotten.
    cdef readonly bint expired
    cdef bint suspended  # A jump of the clock expired it. Its deadline is still that of its expiry.
    cdef bint as_reserved  # Its Reserved record says all there is to know of it.
    cdef bint is_lease
    cdef bint has_id
    cdef uint32_t id_hash
    cdef FirstAnswer first
    cdef uint32_t tenant
    cdef uint32_t slot  # 0 if `Reservations` does not have it.


cdef Carried* carried_by(Reservation reservation, Arena arena) except NULL
cdef int64_t tokens_of(Reservation reservation) except -1
cdef FirstAnswer first_answer(Reservation reservation) except *
