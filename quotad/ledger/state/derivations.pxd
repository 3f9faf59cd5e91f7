cimport cython
from libc.stdint cimport int64_t, uint32_t

from quotad.ledger.state.accounts cimport Account


@cython.final
@cython.no_gc
cdef class PlanUse:
    cdef readonly int64_t version  # Of the plan as it is now. 0 if there is none of this name.
    cdef readonly int64_t accounts
    cdef bint has_grant


@cython.final
@cython.no_gc
cdef class Derivation:
    cdef bytes own  # The encoded AccountRules that were set on the account.
    cdef PlanUse plan  # Or None.
    cdef int64_t plan_version  # That the rules in effect came from.
    cdef int64_t due_ms  # When they must be derived again.
    cdef int64_t setbacks  # Those of the clock, when they last were.
    cdef bytes membership  # An encoded Membership.


@cython.final
cdef class Derivations:
    cdef list by_number  # Only as long as the last account that has one.
    cdef readonly dict plans  # Name -> PlanUse.

    cdef Derivation add(self, uint32_t number)
    cdef PlanUse plan(self, str name)
    cpdef bytes own_rules(self, Account account)


@cython.boundscheck(False)
cdef inline Derivation derivation_of(Derivations derivations, Account account):
    if account.number >= <size_t>len(derivations.by_number):
        return None
    return <Derivation>derivations.by_number[account.number]


cdef inline bint is_outdated(Derivation derivation, int64_t now_ms) noexcept:
    return derivation.due_ms <= now_ms or (
        derivation.plan is not None and derivation.plan.version != derivation.plan_version
    )
