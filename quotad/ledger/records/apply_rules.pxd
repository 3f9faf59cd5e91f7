from quotad.codec.memory cimport Text
from quotad.codec.messages cimport RulesDerived, SavedDerivation
from quotad.ledger.state.accounts cimport Account
from quotad.ledger.state.state cimport State

cdef int set_own_rules(State state, Account account, Text encoded) except -1
cdef int apply_rules_derived(State state, const RulesDerived* record) except -1
cdef int load_derivation(State state, Account account, const SavedDerivation* saved) except -1
cdef int note_plan(State state, setting) except -1
