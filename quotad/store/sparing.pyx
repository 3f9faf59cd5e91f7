"""Picks the records of an old block that stay in the journal when the rest are deleted."""

from libc.stdint cimport int64_t

from quotad.codec.memory cimport Arena, Text, text_of
from quotad.codec.messages cimport Record, decode_Record, next_in_Records

from quotad.ledger.records.block import Block

cdef Arena arena = Arena()


def spared_in(block, is_needed):
    """A block for each run of alerts, admin changes and records for which `is_needed(sequence)`."""
    cdef bytes records = block.records
    cdef Text item, rest = text_of(records)
    cdef int64_t sequence = block.first, first = sequence
    cdef size_t start = 0, end = 0
    cdef bint has_alerts = False, is_alert
    cdef const Record* record
    cdef list runs = []
    while next_in_Records(&rest, &item):
        arena.reset()
        record = decode_Record(item, arena)
        is_alert = record.alert != NULL or record.actor.size != 0
        if is_alert or is_needed(record.extended.reservation if record.extended else sequence):
            has_alerts |= is_alert
        else:
            if first < sequence:
                runs.append(Block(first, sequence - 1, has_alerts, records[start:end]))
            first, start, has_alerts = sequence + 1, len(records) - rest.size, False
        end = len(records) - rest.size
        sequence += 1
    if first < sequence:
        runs.append(Block(first, sequence - 1, has_alerts, records[start:end]))
    return runs
