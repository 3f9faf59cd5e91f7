from quotad.ledger.state.accounts cimport Account
from quotad.ledger.state.state cimport State

cdef int count_open_holds(State state, Account account) except -1
