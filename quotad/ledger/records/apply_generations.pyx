"""Applies what records do to the long memory: Charges' ids, expired holds, and which holds were released."""

from quotad.ledger.containers.tally cimport Count
from quotad.ledger.state.generations cimport HoldGeneration, IdGeneration
from quotad.ledger.state.reservations cimport Request
from quotad.ledger.state.state cimport REQUEST_BYTES, REQUEST_ID, tracks_outcomes

cdef enum:
    ID_BYTES = 10  # A slot, in a table that is four fifths full.
    NEW_TENANT_BYTES = 24
    MAX_RELEASED_BYTES = 32 << 20


cdef int track_outcomes(State state) except -1:
    """From this record on, the state has what snapshots of format 1 lack."""
    state.outcomes_after = state.outcomes_after or state.sequence
    return 0


cdef int apply_generation_opened(State state, const GenerationOpened* record, int64_t steady_ms) except -1:
    cdef Generation generation = IdGeneration(record.id_slots) if record.id_slots else HoldGeneration()
    generation.sequence = state.sequence
    generation.opened_ms = generation.last_ms = steady_ms
    (state.id_generations if record.id_slots else state.hold_generations).append(generation)
    track_outcomes(state)
    return recount(state, generation)


cdef int apply_generation_forgotten(State state, const GenerationForgotten* record) except -1:
    cdef Generation generation = (state.id_generations if record.of_ids else state.hold_generations).pop(0)
    if record.of_ids:
        state.ids_forgotten_ms = max(state.ids_forgotten_ms, generation.last_ms)
    else:
        state.forgotten_through = max(state.forgotten_through, (<HoldGeneration>generation).expired.highest())
    for count in generation.tenants.counts[:generation.tenants.capacity]:
        if count.key:
            state.memory.attribute(count.key, -<int64_t>count.bytes)
    return state.memory.count(0, -generation.counted_bytes)


cdef int recount(State state, Generation generation) except -1:
    cdef int64_t size = generation.size()
    state.memory.total += size - generation.counted_bytes
    generation.counted_bytes = size
    return 0


cdef int note_added(State state, Generation generation, uint32_t tenant, int64_t size, int64_t steady_ms) except -1:
    generation.count += 1
    generation.last_ms = max(generation.last_ms, steady_ms)
    size += 0 if generation.tenants.find(tenant).key else NEW_TENANT_BYTES
    generation.tenants.add(Count(tenant, 1, size))
    state.memory.attribute(tenant, size)
    return recount(state, generation)


cdef int add_id(State state, Digest id, uint32_t tenant, int64_t steady_ms) except -1:
    cdef IdGeneration generation = state.id_generations[-1]
    generation.add(id, state.sequence)
    return note_added(state, generation, tenant, ID_BYTES, steady_ms)


cdef int add_whole_id(State state, Digest id, uint32_t tenant, int64_t steady_ms) except -1:
    """For a record of format 1. The caller fills in the answer."""
    cdef Request request = state.add_request(REQUEST_ID, id, 0, tenant)
    request.detail = steady_ms
    state.charge_order.items.append(request)
    return 0


cdef int forget_whole_ids(State state, int64_t count) except -1:
    cdef Request request
    for _ in range(count):
        request = state.charge_order.pop()
        state.requests.remove(request)
        state.memory.count(request.tenant, -REQUEST_BYTES)
    return 0


cdef int shelve(State state, Reservation reservation, int64_t steady_ms) except -1:
    cdef HoldGeneration generation = state.hold_generations[-1]
    cdef int64_t before = generation.expired.size
    generation.expired.add(reservation.key)
    generation.books[reservation.tariff.book.version] = reservation.tariff.book
    state.reservations.remove(reservation)
    return note_added(state, generation, reservation.tenant, generation.expired.size - before, steady_ms)


cdef int unshelve(State state, int64_t sequence) except -1:
    cdef HoldGeneration generation
    for generation in state.hold_generations:
        if generation.expired.has(sequence):
            generation.expired.remove(sequence)
            return recount(state, generation)
    raise RuntimeError(f"reservation {sequence} is not among the expired")


cdef int note_released(State state, int64_t sequence) except -1:
    """No tenant pays for this. When it is full, the oldest outcomes become unknown."""
    if not tracks_outcomes(state):
        return 0
    cdef int64_t before = state.released.size
    state.released.add(sequence)
    if state.released.size > MAX_RELEASED_BYTES:
        state.outcomes_after = max(state.outcomes_after, state.released.drop_oldest_page())
    return state.memory.count(0, state.released.size - before)
