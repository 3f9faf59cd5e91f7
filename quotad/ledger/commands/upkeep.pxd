from libc.stdint cimport int64_t

from quotad.ledger.ledger cimport Ledger
from quotad.ledger.state.accounts cimport Account

cpdef bint advance(Ledger ledger, int64_t now_ms, Account scope) except -1
cpdef int refresh(Ledger ledger, Account account) except -1
cdef int start_windows(Ledger ledger, Account account) except -1
