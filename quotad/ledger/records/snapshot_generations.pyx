"""The long memory's part of a snapshot. Tables are saved as they lie in memory, so they load at the disk's speed."""

from libc.stdint cimport int64_t, uint64_t
from libc.string cimport memcpy

from quotad.codec.memory cimport to_bytes
from quotad.ledger.containers.sequence_set cimport SequenceSet
from quotad.ledger.containers.tally cimport Count
from quotad.ledger.records.apply_generations cimport recount
from quotad.ledger.state.generations cimport HoldGeneration, IdGeneration

from quotad.journal.v1.snapshot_pb2 import SavedItem

cdef enum:
    SLOTS_PER_PART = 1 << 15
    TENANTS_PER_PART = 1 << 14


def generation_items(State state not None):
    """Yields SavedItems."""
    cdef Generation generation
    cdef IdGeneration ids
    cdef int64_t first, end
    yield from pages_of(state.released)
    for generation in state.hold_generations + state.id_generations:
        item = SavedItem()
        saved = item.generation
        saved.sequence, saved.count = generation.sequence, generation.count
        saved.opened_ms, saved.last_ms = generation.opened_ms, generation.last_ms
        saved.opened.SetInParent()
        if isinstance(generation, HoldGeneration):
            saved.price_versions.extend(sorted((<HoldGeneration>generation).books))
            yield item
            yield from pages_of((<HoldGeneration>generation).expired)
        else:
            ids = <IdGeneration>generation
            saved.opened.id_slots = ids.capacity
            yield item
            for first in range(0, ids.capacity, SLOTS_PER_PART):
                end = min(ids.capacity, first + SLOTS_PER_PART)
                content = (<char*>ids.slots)[first * sizeof(uint64_t):end * sizeof(uint64_t)]
                yield SavedItem(part={"number": first, "content": content})
        yield from tenants_of(generation)


def pages_of(SequenceSet sequences):
    for number, page in sequences.pages.items():
        yield SavedItem(part={"number": number, "content": bytes(page)})


def tenants_of(Generation generation):
    cdef list keys = generation.tenants.in_order()
    cdef Count count
    for first in range(0, len(keys), TENANTS_PER_PART):
        numbers = []
        for key in keys[first:first + TENANTS_PER_PART]:
            count = generation.tenants.find(key)[0]
            numbers += [count.key, count.items, count.bytes]
        yield SavedItem(part={"tenants": numbers})


cdef Generation load_generation(State state, const SavedGeneration* saved):
    cdef Generation generation
    if saved.opened != NULL and saved.opened.id_slots:
        generation = IdGeneration(saved.opened.id_slots)
        state.id_generations.append(generation)
    else:
        generation = HoldGeneration()
        for version in saved.price_versions[:saved.price_versions_count]:
            (<HoldGeneration>generation).books[version] = state.books[version]
        state.hold_generations.append(generation)
    generation.sequence, generation.count = saved.sequence, saved.count
    generation.opened_ms, generation.last_ms = saved.opened_ms, saved.last_ms
    recount(state, generation)
    return generation


cdef int load_part(State state, Generation generation, const SavedPart* saved) except -1:
    cdef size_t index
    cdef int64_t before = state.released.size
    if generation is None:
        state.released.restore(saved.number, to_bytes(saved.content))
        return state.memory.count(0, state.released.size - before)
    if saved.tenants_count:
        for index in range(0, saved.tenants_count // 3 * 3, 3):
            generation.tenants.add(Count(saved.tenants[index], saved.tenants[index + 1], saved.tenants[index + 2]))
            state.memory.attribute(saved.tenants[index], saved.tenants[index + 2])
    elif isinstance(generation, HoldGeneration):
        (<HoldGeneration>generation).expired.restore(saved.number, to_bytes(saved.content))
    elif 0 <= saved.number <= (<IdGeneration>generation).capacity - <int64_t>(saved.content.size + 7) // 8:
        memcpy((<IdGeneration>generation).slots + saved.number, saved.content.data, saved.content.size)
    else:
        raise RuntimeError("the snapshot has slots beyond the end of their generation")
    return recount(state, generation)
