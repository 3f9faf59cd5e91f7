"""How much memory the state takes, and for which tenant. A tenant is named by the number of an account.

To give a new kind of memory a share: call `state.memory.count` wherever applying or loading takes it or frees it, and
have the command ask commands/shares.pyx first. The counts are estimates, and are not saved.
"""

cimport cython

from quotad.codec.memory cimport literal
from quotad.ledger.state.accounts cimport new_account


@cython.final
cdef class Memory:
    def __init__(self, list accounts not None):
        self.accounts = accounts
        self.newcomers = self.heaviest = new_account(literal("the accounts made on first use"))

    @cython.wraparound(False)
    cpdef Account tenant(self, uint32_t number):
        return self.newcomers if number == NEWCOMERS else <Account>self.accounts[<Py_ssize_t>number - 1]

    cpdef int count(self, uint32_t tenant, int64_t size) except -1:
        """A negative size frees it. With the tenant 0, it counts in the total alone."""
        self.total += size
        return self.attribute(tenant, size) if tenant else 0

    cdef int attribute(self, uint32_t tenant, int64_t size) except -1:
        """For a tenant's part of something that the total has already."""
        cdef Account account = self.tenant(tenant)
        account.used_bytes += size
        if account.used_bytes > self.heaviest.used_bytes:
            self.heaviest = account
        return 0


cpdef bint within_share(int64_t limit, int64_t total, int64_t used) noexcept:
    """Whether a tenant that has `used` of `total` may have more.

    Anyone may until only the reserve is free. From there a share falls with the cube of what is free. So the largest
    tenant stops first, and each that tries to take the rest leaves most of it.
    """
    cdef int64_t free = limit - total, reserve = reserve_of(limit)
    if free > reserve or free <= 0:
        return free > 0
    cdef double left = <double>free / reserve
    return used < 7 * free * left * left


def tenant_number(Account scope, Account account not None):
    return tenant_within(scope, account)


def newcomers_number():
    return NEWCOMERS
