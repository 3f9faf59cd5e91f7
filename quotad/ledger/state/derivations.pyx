"""The rules in effect on an account that has a plan or a raised budget are derived from its own.

Editing a plan changes one version number. Each account finds that it is outdated when it is next used, and
commands/plans.py then derives its rules again. So admission reads one set of rules, and knows nothing of plans.
"""

cimport cython

PLAN_KEY_PREFIX = "plan/"


@cython.final
@cython.no_gc
cdef class PlanUse:
    pass


@cython.final
@cython.no_gc
cdef class Derivation:
    pass


@cython.final
cdef class Derivations:
    def __cinit__(self):
        self.by_number, self.plans = [], {}

    cdef Derivation add(self, uint32_t number):
        cdef Derivation derivation = Derivation.__new__(Derivation)
        derivation.own = derivation.membership = b""
        self.by_number.extend([None] * (<Py_ssize_t>number + 1 - len(self.by_number)))
        self.by_number[number] = derivation
        return derivation

    cdef PlanUse plan(self, str name):
        return self.plans.get(name) or self.plans.setdefault(name, PlanUse())

    cpdef bytes own_rules(self, Account account):
        """Those that were set on it, encoded. `account.rules` are those in effect."""
        cdef Derivation derivation = derivation_of(self, account)
        return account.rules.encoded if derivation is None else derivation.own

    def membership(self, Account account not None):
        cdef Derivation derivation = derivation_of(self, account)
        return b"" if derivation is None else derivation.membership
