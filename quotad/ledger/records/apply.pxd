from libc.stdint cimport int64_t

from quotad.codec.messages cimport AccountCreated, Record, Setting
from quotad.ledger.state.accounts cimport Account
from quotad.ledger.state.state cimport State

cdef int apply_record(State state, const Record* record) except -1
cdef Account add_account(State state, const AccountCreated* record, int64_t time_ms)
cdef int apply_setting(State state, const Setting* record) except -1
