"""Finds the few alerts or admin changes in a block of the journal, a bounded step at a time."""

from libc.stdint cimport int64_t

from quotad.codec.memory cimport Arena, Text, text_of, to_bytes
from quotad.codec.messages cimport Record, decode_Record, next_in_Records

cdef enum:
    RECORDS_PER_STEP = 256

cdef Arena arena = Arena()


def pick(block, bint alerts):
    """Yields lists, perhaps empty, of (sequence, encoded Record): the alerts, or else the records with an actor."""
    cdef bytes records = block.records
    cdef Text item, rest = text_of(records)
    cdef int64_t sequence = block.first
    cdef const Record* record
    cdef list picked = []
    while next_in_Records(&rest, &item):
        arena.reset()
        record = decode_Record(item, arena)
        if record.alert != NULL if alerts else record.actor.size != 0:
            picked.append((sequence, to_bytes(item)))
        if sequence % RECORDS_PER_STEP == 0:
            yield picked
            picked = []
        sequence += 1
    yield picked
