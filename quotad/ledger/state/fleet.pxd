cimport cython
from libc.stdint cimport int64_t, uint32_t, uint64_t

from quotad.ledger.containers.numbers cimport int128
from quotad.ledger.state.accounts cimport Account
from quotad.ledger.state.reservations cimport Reservation


# The leases at and beneath one account.
@cython.final
cdef class Lending:
    cdef uint32_t account
    cdef set leases
    cdef int128 quota
    cdef int64_t wallet_quota  # The part that this account's own wallet pays for.


@cython.final
cdef class Lease:
    cdef readonly uint32_t node
    cdef readonly int64_t number
    # Counted like any open reservation. Its key is the sequence number of the Leased record, and it has no model.
    cdef readonly Reservation hold
    cdef list lendings  # From its account upwards.
    cdef Lending wallet_lending


@cython.final
cdef class Node:
    cdef readonly uint32_t number
    cdef readonly str name
    cdef readonly bytes key
    cdef readonly bint draining, retired
    cdef readonly int64_t reported  # The last of its records that has been booked.
    cdef readonly uint64_t reported_start
    cdef readonly int64_t unbooked_quota
    cdef readonly list accounts  # The authority's number, or a lost name, by the node's number less one.
    cdef readonly dict leases  # By number, in order.
    cdef readonly int64_t last_lease
    cdef readonly dict holds  # Its sequence number -> an encoded NodeHold.
    cdef readonly dict adopted  # Its sequence number -> the authority's.
    cdef readonly int64_t linked_reports
    cdef readonly list marks  # (sequence, through) of one linked report for each bit set in `linked_reports`.


@cython.final
cdef class Fleet:
    # At the authority.
    cdef readonly dict nodes
    cdef dict lendings  # By account number.
    cdef readonly set uncharged  # Adopted reservations that no receipt has settled.
    cdef object old_book  # Kept alive for the adoptions that follow it.
    # Not saved: after a restart of the authority, every node hands back its leases and reads the tokens again.
    cdef readonly set touched  # Numbers of the accounts that have changed beneath their leases.
    cdef readonly list token_changes  # Keys of settings.

    # At a sidecar.
    cdef readonly uint64_t authority
    cdef readonly int64_t last_taken

    cdef int add_lease(self, Lease lease) except -1
    cdef int change_lease(self, Lease lease, int64_t quota) except -1
    cpdef int64_t leased_from(self, Account wallet) except -1
    cpdef list leases_under(self, Account account)
