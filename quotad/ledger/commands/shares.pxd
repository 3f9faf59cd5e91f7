from libc.stdint cimport uint32_t

from quotad.ledger.ledger cimport Ledger

cdef bint may_reserve(Ledger ledger, uint32_t tenant) except -1
cdef bint may_remember_charge(Ledger ledger, uint32_t tenant) except -1
cdef bint may_start(Ledger ledger, uint32_t tenant) except -1
cpdef bint may_grow(Ledger ledger, uint32_t tenant) except -1
cdef bint may_grow_for_good(Ledger ledger, uint32_t tenant) except -1
