from quotad.codec.messages cimport SavedGeneration, SavedPart
from quotad.ledger.state.generations cimport Generation
from quotad.ledger.state.state cimport State

cdef Generation load_generation(State state, const SavedGeneration* saved)
cdef int load_part(State state, Generation generation, const SavedPart* saved) except -1
