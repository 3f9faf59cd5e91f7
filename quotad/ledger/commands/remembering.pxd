from libc.stdint cimport int64_t, uint32_t, uint64_t

from quotad.codec.memory cimport Text
from quotad.ledger.containers.siphash cimport Digest
from quotad.ledger.ledger cimport Ledger
from quotad.ledger.state.accounts cimport Account
from quotad.ledger.state.reservations cimport Reservation


cdef struct FirstCharge:
    int64_t sequence  # 0 if there was none.
    uint64_t fingerprint
    int64_t quota
    int64_t available
    uint32_t marks


cdef bint find_charge(Ledger ledger, Account account, Text id, Digest digest, FirstCharge* first) except -1
cdef bint could_be_forgotten(Ledger ledger, int64_t age_ms) noexcept
cdef Reservation find_shelved(Ledger ledger, int64_t sequence)
cdef int revive(Ledger ledger, Reservation reservation) except -1
cdef int make_room_for_id(Ledger ledger) except -1
cdef int make_room_for_hold(Ledger ledger) except -1
cdef bint forget_due(Ledger ledger) except -1
