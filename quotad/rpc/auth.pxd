cimport cython
from libc.stdint cimport int64_t

from quotad.ledger.state.accounts cimport Account
from quotad.ledger.state.state cimport State
from quotad.rpc.handler cimport Authenticator, Caller


@cython.final
cdef class Bearer(Caller):
    cdef readonly object token
    cdef int role_bit
    cdef bytes role_name
    cdef readonly Account scope


@cython.final
cdef class TokenAuthenticator(Authenticator):
    cdef State state
    cdef int64_t settings_changes
    cdef dict by_header

    cpdef Bearer bearer_of(self, bytes header)
