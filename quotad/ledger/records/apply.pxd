from libc.stdint cimport int64_t

from quotad.codec.messages cimport AccountCreated, Record, Setting
from quotad.ledger.state.accounts cimport Account
from quotad.ledger.state.grants cimport Grants
from quotad.ledger.state.state cimport State

cdef int apply_record(State state, const Record* record) except -1
cdef Account add_account(State state, const AccountCreated* record, int64_t time_ms)
cdef Grants grants_of(Account wallet)
cdef int schedule_grant_end(State state, Account wallet, int64_t end_ms) except -1
cdef int apply_setting(State state, const Setting* record) except -1
