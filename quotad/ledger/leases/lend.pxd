from libc.stdint cimport int64_t, uint32_t
from libc.string cimport memset

from quotad.codec.messages cimport FleetChange
from quotad.ledger.ledger cimport Ledger
from quotad.ledger.state.accounts cimport Account
from quotad.ledger.state.fleet cimport Lease, Node


cdef inline FleetChange change_of(uint32_t node) noexcept:
    cdef FleetChange change
    memset(&change, 0, sizeof(FleetChange))
    change.node = node
    return change


cdef int emit_change(Ledger ledger, FleetChange* change) except -1
cpdef int take_back(Ledger ledger, Lease lease, int64_t quota) except -1
cpdef int end_lease(Ledger ledger, Account account) except -1
