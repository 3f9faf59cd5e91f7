"""Adds up what each channel cost, from the journal alone, so that it can be held against the reports."""

cimport cython

from quotad.codec.memory cimport Arena, Text, text_of, to_bytes, to_str
from quotad.codec.messages cimport Record, decode_Record, next_in_Records
from quotad.pricing.costs cimport Cost, find_cost

from quotad.constants import PICOS_PER_POINT


@cython.final
cdef class ChannelSums:
    cdef readonly int64_t charges, unknown_charges
    cdef readonly object picos

    def __cinit__(self):
        self.picos = 0


@cython.final
cdef class CostSums:
    def __init__(self, book_at, recostings=()):
        """Each Recosting comes with the sequence number of its record, in order."""
        self.book_at, self.channels, self.recostings = book_at, {}, {}
        for sequence, recosting in recostings:
            start_ns = recosting.start_time.ToNanoseconds()
            end_ns = recosting.end_time.ToNanoseconds() if recosting.HasField("end_time") else float("inf")
            latest_first = self.recostings.setdefault(recosting.channel.encode(), [])
            latest_first.insert(0, (sequence, recosting.model, start_ns, end_ns, recosting.price_version))

    def add(self, block):
        cdef Text item, rest = text_of(block.records)
        cdef int64_t sequence = block.first
        cdef Arena arena = Arena()
        cdef const Record* record
        while next_in_Records(&rest, &item):
            arena.reset()
            record = decode_Record(item, arena)
            if record.receipt and record.receipt.channel.size:
                self.add_receipt(record.receipt, sequence, record.time_ms)
            sequence += 1

    cdef int add_receipt(self, const Receipt* receipt, int64_t sequence, int64_t time_ms) except -1:
        cdef bytes channel = to_bytes(receipt.channel)
        cdef ChannelSums sums = self.channels.get(channel) or self.channels.setdefault(channel, ChannelSums())
        cdef Cost cost
        sums.charges += 1
        if receipt.terms == NULL:
            sums.unknown_charges += 1
            return 0
        cdef int64_t version = receipt.terms.price_version
        for made_at, model, start_ns, end_ns, mended in self.recostings.get(channel, ()):
            if made_at > sequence and model in ("", to_str(receipt.terms.model)):
                if start_ns <= <object>time_ms * 1_000_000 < end_ns:
                    version = mended
                    break
        if self.book is None or self.book.version != version:
            self.book = self.book_at(version)
        if find_cost(self.book, receipt.channel, receipt.terms.model, receipt.usage, time_ms - receipt.age_ms, &cost):
            sums.picos += <object>cost.quota * PICOS_PER_POINT + cost.picos
        else:
            sums.unknown_charges += 1
        return 0
