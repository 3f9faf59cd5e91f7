from libc.stdint cimport int64_t

from quotad.codec.memory cimport Text
from quotad.ledger.ledger cimport Ledger
from quotad.ledger.state.accounts cimport Account
from quotad.ledger.state.reservations cimport Reservation

cpdef int alert_on_fall(Ledger ledger, Account wallet, int64_t fall) except -1
cdef int alert_on_budgets(Ledger ledger, Account account, Text model, int64_t counted_at, int64_t quota) except -1
cdef int alert_on_expiry(Ledger ledger, Reservation reservation) except -1
cdef int alert_on_daemon(Ledger ledger, int kind, Account account, str detail) except -1
