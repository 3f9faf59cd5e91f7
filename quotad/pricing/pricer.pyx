"""A tariff for Python callers: it takes an encoded Usage, and raises refusals."""

cimport cython
from libc.stdint cimport int64_t

from quotad.codec.memory cimport Arena, Buffer, text_of
from quotad.codec.messages cimport Usage, decode_Usage, encode_Itemisation
from quotad.codec.refusal cimport Refusal
from quotad.pricing.book cimport Book, Tariff

import threading

from quotad.refusals import Refused

cdef object per_thread = threading.local()


cdef Arena empty_arena():
    if not hasattr(per_thread, "arena"):
        per_thread.arena = Arena()
    cdef Arena arena = per_thread.arena
    arena.reset()
    return arena


@cython.final
cdef class Pricer:
    cdef readonly Tariff tariff

    def __cinit__(self, Book book not None, str model not None, str group not None, str ratio="", str account_group=""):
        cdef bytes model_name = model.encode(errors="replace"), group_name = group.encode(errors="replace")
        cdef bytes own_group = account_group.encode(errors="replace")
        cdef bytes replacement = ratio.encode() or book.ratio_for_groups(text_of(own_group), text_of(group_name))
        if not book.has_group(text_of(group_name)):
            raise Refused("UNKNOWN_GROUP", f'unknown group "{group_name.decode()}"')
        self.tariff = book.tariff(text_of(model_name), text_of(group_name), text_of(replacement))
        if self.tariff is None:
            raise Refused("UNKNOWN_MODEL", f'unknown model "{model_name.decode()}"')

    cdef int64_t accept(self, const Usage* usage, int64_t time_ms, int64_t repeats=1) except -1:
        cdef Refusal refusal = Refusal()
        cdef int64_t points = 0
        for _ in range(repeats):
            points = self.tariff.price(usage, time_ms, refusal)
        if points < 0:
            raise refusal.as_exception()
        return points

    def price(self, bytes usage not None, int64_t time_ms, int64_t repeats=1):
        """`repeats` lets a benchmark time the kernel without the cost of a Python call."""
        return self.accept(decode_Usage(text_of(usage), empty_arena()), time_ms, repeats)

    def itemise(self, bytes usage not None, int64_t time_ms):
        cdef Arena arena = empty_arena()
        cdef Buffer out = Buffer()
        cdef const Usage* decoded = decode_Usage(text_of(usage), arena)
        self.accept(decoded, time_ms)
        encode_Itemisation(self.tariff.itemise(decoded, time_ms, arena), out)
        return out.take()

    def falls_back(self, bytes usage not None, int64_t time_ms):
        cdef const Usage* decoded = decode_Usage(text_of(usage), empty_arena())
        self.accept(decoded, time_ms)
        return self.tariff.falls_back(decoded, time_ms)

    def affordable_output(self, bytes usage not None, int64_t time_ms, int64_t budget):
        cdef const Usage* decoded = decode_Usage(text_of(usage), empty_arena())
        cdef int64_t hold = 0
        self.accept(decoded, time_ms)
        cdef int64_t output_tokens = self.tariff.affordable_output(decoded, time_ms, budget, &hold)
        return None if output_tokens < 0 else (output_tokens, hold)
