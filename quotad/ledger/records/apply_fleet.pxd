from libc.stdint cimport int64_t

from quotad.codec.memory cimport Text
from quotad.codec.messages cimport FleetChange, Receipt, Record, Reserved
from quotad.ledger.state.state cimport State

cdef int apply_fleet(State state, const FleetChange* change, int64_t time_ms) except -1
cdef int apply_reported_receipt(State state, const Receipt* record) except -1
cdef int apply_adoption(State state, const Reserved* record, int64_t time_ms) except -1
cdef int note_for_fleet(State state, const Record* record) except -1
cdef bint was_forwarded(State state, Text key) except -1
