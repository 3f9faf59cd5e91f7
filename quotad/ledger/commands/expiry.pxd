from quotad.ledger.ledger cimport Ledger
from quotad.ledger.state.reservations cimport Reservation

cdef bint close_due_holds(Ledger ledger) except -1
cdef int expire(Ledger ledger, Reservation reservation, bytes actor, bytes reason=*) except -1
cdef int suspend(Ledger ledger, Reservation reservation) except -1
cdef int reopen(Ledger ledger, Reservation reservation) except -1
