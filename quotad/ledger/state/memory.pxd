cimport cython
from libc.stdint cimport int64_t, uint32_t

from quotad.ledger.state.accounts cimport Account, wallet_of

cdef enum:
    NEWCOMERS = 0x7FFFFFFF  # The tenant of the accounts that were made on first use.


@cython.final
cdef class Memory:
    cdef readonly int64_t total
    cdef readonly Account heaviest  # The tenant that uses most, or did when it last grew.
    cdef readonly Account newcomers  # It is in no tree, and only counts.
    cdef list accounts

    cpdef Account tenant(self, uint32_t number)
    cpdef int count(self, uint32_t tenant, int64_t size) except -1
    cdef int attribute(self, uint32_t tenant, int64_t size) except -1


cpdef bint within_share(int64_t limit, int64_t total, int64_t used) noexcept


cdef inline uint32_t tenant_of(Account account) noexcept:
    return account.tenant or wallet_of(account).number


cdef inline uint32_t tenant_within(Account scope, Account account) noexcept:
    """The tenant that answers for a call on `account`, by a token that is confined to `scope`."""
    return tenant_of(account) if scope is None else scope.tenant or scope.number


cdef inline int64_t reserve_of(int64_t limit) noexcept:
    return limit // 9
