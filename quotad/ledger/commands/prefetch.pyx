"""Has the processor fetch what a Batch's next operations will read, so that their cache misses overlap.

Each pass follows one more pointer for all of them. Nothing here changes state or decides anything.
"""

from cpython.list cimport PyList_GET_ITEM
from cpython.ref cimport PyObject
from libc.stdint cimport uint32_t, uint64_t

from quotad.codec.memory cimport Text
from quotad.ledger.containers.siphash cimport Digest
from quotad.ledger.containers.table cimport bucket_of, with_key
from quotad.ledger.state.accounts cimport Account
from quotad.ledger.state.generations cimport IdGeneration, home_of
from quotad.ledger.state.ids cimport sequence_in
from quotad.ledger.state.slots cimport BY_ID, BY_SEQUENCE, Slots, bucket_in, slot_of
from quotad.ledger.state.state cimport ACCOUNT_NAME, REQUEST_ID


cdef extern from *:
    void prefetch "__builtin_prefetch"(const void* address) noexcept  # It never faults, whatever the address.


cdef enum:
    CACHE_LINE_BYTES = 64

cdef struct Lookup:
    uint64_t key
    const Text* request_id  # NULL if the key is a reservation's.


cdef void prefetch_for(State state, const Operation* operations, size_t count) noexcept:
    """For the first LOOKAHEAD of `count` operations."""
    cdef Slots slots = state.reservations.slots
    cdef Lookup[LOOKAHEAD] lookups
    cdef size_t index, begun = 0
    cdef uint32_t slot
    cdef PyObject* account
    for index in range(min(count, <size_t>LOOKAHEAD)):
        begun += begin_lookup(state, &operations[index], &lookups[begun])
    for lookup in lookups[:begun]:
        if lookup.request_id == NULL:
            slot = bucket_in(slots, BY_SEQUENCE, lookup.key)[0]
            prefetch_lines(&slots.at[slot])
            prefetch(&slots.accounts[slot])
        else:
            prefetch_lines(bucket_of(state.accounts_by_name, lookup.key)[0])
    for lookup in lookups[:begun]:
        if lookup.request_id == NULL:
            prefetch_hold(state, slots, slot_of(slots, lookup.key))
        else:
            account = with_key(bucket_of(state.accounts_by_name, lookup.key)[0], lookup.key)
            prefetch_id(state, account, lookup.request_id)


cdef inline bint begin_lookup(State state, const Operation* operation, Lookup* lookup) noexcept:
    cdef Text account
    if operation.commit:
        lookup.key, lookup.request_id = sequence_in(state, operation.commit.reservation_id), NULL
        prefetch(bucket_in(state.reservations.slots, BY_SEQUENCE, lookup.key))
        return True
    if operation.reserve:
        account, lookup.request_id = operation.reserve.account, &operation.reserve.request_id
    elif operation.charge:
        account, lookup.request_id = operation.charge.account, &operation.charge.request_id
    else:
        return False
    lookup.key = state.hash(ACCOUNT_NAME, 0, account)
    prefetch(bucket_of(state.accounts_by_name, lookup.key))
    return True


cdef inline void prefetch_hold(State state, Slots slots, uint32_t slot) noexcept:
    if slot:
        prefetch(slots.at[slot].packed)
        prefetch(bucket_in(slots, BY_ID, slots.at[slot].id_hash))
        prefetch_lines(PyList_GET_ITEM(state.accounts, slots.accounts[slot] - 1))


cdef inline void prefetch_id(State state, PyObject* account, const Text* request_id) noexcept:
    if account == NULL or request_id.size == 0:
        return
    cdef Digest id = state.digest(REQUEST_ID, (<Account>account).number, request_id[0])
    prefetch(bucket_in(state.reservations.slots, BY_ID, <uint32_t>id.low))
    for generation in state.id_generations:
        prefetch(&(<IdGeneration>generation).slots[home_of(<IdGeneration>generation, id)])


cdef inline void prefetch_lines(const void* start) noexcept:
    prefetch(start)
    prefetch(<const char*>start + CACHE_LINE_BYTES)
    prefetch(<const char*>start + 2 * CACHE_LINE_BYTES)
