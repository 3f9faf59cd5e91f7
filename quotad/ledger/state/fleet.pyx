"""The part of the state that is about sidecars. Only apply_fleet.pyx changes it."""

cimport cython

from quotad.ledger.containers.numbers cimport clamped
from quotad.ledger.state.accounts cimport wallet_of
from quotad.ledger.state.grants cimport Claim


@cython.final
cdef class Lending:
    def __cinit__(self):
        self.leases = set()


@cython.final
cdef class Lease:
    @property
    def shares(self):
        cdef list shares = []
        cdef Claim claim = self.hold.claims
        while claim is not None:
            shares.append((claim.pot.sequence, claim.quota))
            claim = claim.next
        return shares


@cython.final
cdef class Node:
    def __cinit__(self):
        self.accounts, self.marks = [], []
        self.leases, self.holds, self.adopted = {}, {}, {}


@cython.final
cdef class Fleet:
    def __cinit__(self):
        self.nodes, self.lendings = {}, {}
        self.uncharged, self.touched = set(), set()
        self.token_changes = []

    cdef int add_lease(self, Lease lease) except -1:
        """It holds nothing yet."""
        cdef Account level = lease.hold.account, wallet = wallet_of(level)
        cdef Lending lending
        lease.lendings = []
        while level is not None:
            lending = self.lendings.get(level.number)
            if lending is None:
                lending = self.lendings[level.number] = Lending()
                lending.account = level.number
            lending.leases.add(lease)
            lease.lendings.append(lending)
            if level is wallet:
                lease.wallet_lending = lending
            level = level.parent
        (<Node>self.nodes[lease.node]).leases[lease.number] = lease
        return 0

    cdef int change_lease(self, Lease lease, int64_t quota) except -1:
        """A lease that reaches nothing is gone."""
        cdef Lending lending
        lease.hold.quota += quota
        lease.wallet_lending.wallet_quota += quota
        for lending in lease.lendings:
            lending.quota += quota
            if lease.hold.quota == 0:
                lending.leases.remove(lease)
                if not lending.leases:
                    del self.lendings[lending.account]
        if lease.hold.quota == 0:
            del (<Node>self.nodes[lease.node]).leases[lease.number]
        return 0

    cpdef int64_t leased_from(self, Account wallet) except -1:
        cdef Lending lending = self.lendings.get(wallet.number)
        return 0 if lending is None else lending.wallet_quota

    def leased_under(self, Account account not None):
        cdef Lending lending = self.lendings.get(account.number)
        return 0 if lending is None else clamped(lending.quota)

    cpdef list leases_under(self, Account account):
        """In no order."""
        cdef Lending lending = self.lendings.get(account.number)
        return [] if lending is None else list(lending.leases)
