from libc.stdint cimport int64_t, uint32_t

from quotad.codec.messages cimport GenerationForgotten, GenerationOpened
from quotad.ledger.containers.siphash cimport Digest
from quotad.ledger.state.generations cimport Generation
from quotad.ledger.state.reservations cimport Reservation
from quotad.ledger.state.state cimport State

cdef int apply_generation_opened(State state, const GenerationOpened* record, int64_t steady_ms) except -1
cdef int apply_generation_forgotten(State state, const GenerationForgotten* record) except -1
cdef int track_outcomes(State state) except -1
cdef int recount(State state, Generation generation) except -1
cdef int add_id(State state, Digest id, uint32_t tenant, int64_t steady_ms) except -1
cdef int add_whole_id(State state, Digest id, uint32_t tenant, int64_t steady_ms) except -1
cdef int forget_whole_ids(State state, int64_t count) except -1
cdef int shelve(State state, Reservation reservation, int64_t steady_ms) except -1
cdef int unshelve(State state, int64_t sequence) except -1
cdef int note_released(State state, int64_t sequence) except -1
