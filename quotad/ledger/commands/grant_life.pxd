from libc.stdint cimport int64_t

from quotad.codec.memory cimport Arena
from quotad.ledger.ledger cimport Ledger
from quotad.ledger.state.accounts cimport Account
from quotad.ledger.state.grants cimport Claim, Occasion, Pot, Purpose, Shares

cdef int end_due_pots(Ledger ledger, Account wallet) except -1
cdef int mend_dates(Ledger ledger, Account wallet) except -1
cpdef int run_out(Ledger ledger, Account wallet, Pot pot, bint interrupted) except -1
cpdef int end_grant(Ledger ledger, Account wallet, Pot pot, bytes actor) except -1
cdef int lapse_freed(Ledger ledger, Account wallet) except -1
cdef Shares pay(
    Ledger ledger, Account wallet, int64_t quota, Purpose purpose, Claim own, Occasion occasion, Arena arena
) except *
