from quotad.codec.messages cimport Operation
from quotad.ledger.state.state cimport State

cdef enum:
    LOOKAHEAD = 32

cdef void prefetch_for(State state, const Operation* operations, size_t count) noexcept
