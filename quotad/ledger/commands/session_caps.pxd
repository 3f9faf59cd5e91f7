from libc.stdint cimport int64_t

from quotad.codec.messages cimport SessionBudget
from quotad.ledger.ledger cimport Ledger
from quotad.ledger.state.accounts cimport Account
from quotad.ledger.state.funds cimport Headroom

cdef bint check_session(Ledger ledger, const SessionBudget* given, bint binds) except -1
cdef bint bind_to_session(
    Ledger ledger, Account account, const SessionBudget* given, int64_t own_quota, Headroom* room
) except -1
cdef bint forget_idle_sessions(Ledger ledger) except -1
