from libc.stdint cimport int64_t

from quotad.codec.memory cimport Arena, Text
from quotad.ledger.state.state cimport State

cdef Text write_reservation_id(State state, int64_t sequence, Arena arena) except *
cdef Text write_receipt_id(State state, int64_t sequence, Arena arena) except *
cdef int64_t read_reservation_id(State state, Text id) except -1
cdef int64_t sequence_in(State state, Text id) noexcept
cdef int64_t node_in(Text id) noexcept
