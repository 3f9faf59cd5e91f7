"""Has the processor fetch what a Batch's next operations will read, so that their cache misses overlap.

Each pass follows one more pointer for all of them. Nothing here changes state or decides anything.
"""

from cpython.ref cimport PyObject
from libc.stdint cimport uint64_t

from quotad.codec.memory cimport Text
from quotad.ledger.containers.table cimport bucket_of, with_key
from quotad.ledger.state.accounts cimport Account
from quotad.ledger.state.ids cimport sequence_in
from quotad.ledger.state.reservations cimport Reservation
from quotad.ledger.state.state cimport ACCOUNT_NAME


cdef extern from *:
    void prefetch "__builtin_prefetch"(const void* address) noexcept  # It never faults, whatever the address.


cdef enum:
    CACHE_LINE_BYTES = 64

cdef struct Lookup:
    uint64_t key
    PyObject** bucket
    const Text* request_id  # NULL if the key is a reservation's.


cdef void prefetch_for(State state, const Operation* operations, size_t count) noexcept:
    """For the first LOOKAHEAD of `count` operations."""
    cdef Lookup[LOOKAHEAD] lookups
    cdef size_t index, begun = 0
    for index in range(min(count, <size_t>LOOKAHEAD)):
        if begin_lookup(state, &operations[index], &lookups[begun]):
            prefetch(lookups[begun].bucket)
            begun += 1
    for index in range(begun):
        prefetch_object(lookups[index].bucket[0])
    cdef PyObject* entry
    for index in range(begun):
        entry = with_key(lookups[index].bucket[0], lookups[index].key)
        if entry == NULL:
            continue
        if lookups[index].request_id == NULL:
            prefetch_object(<PyObject*>(<Reservation>entry).account)
            prefetch_object(<PyObject*>(<Reservation>entry).carried)
            prefetch_object(<PyObject*>(<Reservation>entry).request)
        else:
            prefetch_object(<PyObject*>(<Account>entry).name)
            prefetch(state.request_bucket((<Account>entry).number, lookups[index].request_id[0]))


cdef inline bint begin_lookup(State state, const Operation* operation, Lookup* lookup) noexcept:
    cdef Text account
    if operation.commit:
        lookup.key, lookup.request_id = sequence_in(state, operation.commit.reservation_id), NULL
        lookup.bucket = bucket_of(state.reservations.by_sequence, lookup.key)
        return True
    if operation.reserve:
        account, lookup.request_id = operation.reserve.account, &operation.reserve.request_id
    elif operation.charge:
        account, lookup.request_id = operation.charge.account, &operation.charge.request_id
    else:
        return False
    lookup.key = state.hash(ACCOUNT_NAME, 0, account)
    lookup.bucket = bucket_of(state.accounts_by_name, lookup.key)
    return True


cdef inline void prefetch_object(const PyObject* start) noexcept:
    prefetch(start)
    prefetch(<const char*>start + CACHE_LINE_BYTES)
    prefetch(<const char*>start + 2 * CACHE_LINE_BYTES)
