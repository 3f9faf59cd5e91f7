from quotad.ledger.ledger cimport Ledger
from quotad.ledger.state.accounts cimport Account

cdef int derive_each_outdated(Ledger ledger, Account account) except -1


cdef inline int derive_outdated(Ledger ledger, Account account) except -1:
    """Brings the rules in effect at and above an account to the present."""
    return derive_each_outdated(ledger, account) if len(ledger.state.derivations.by_number) else 0
