cimport cython
from libc.stdint cimport int64_t

from quotad.codec.memory cimport Text
from quotad.codec.messages cimport Usage
from quotad.codec.refusal cimport Refusal
from quotad.pricing.book cimport Book, Tariff
from quotad.pricing.kernel cimport Sum


cdef struct Cost:
    int64_t quota
    # What is left over, in 10^-12 points.
    int64_t picos
    # As a charge would be rounded.
    int64_t rounded_quota


@cython.final
cdef class ToolCost:
    cdef Sum each


# One model on one channel.
@cython.final
cdef class Purchase:
    cdef Tariff tariff  # None if nothing gives its cost.
    cdef str model
    cdef dict tools


@cython.final
cdef class Channel:
    cdef Book sold, bought
    cdef bytes ratio
    cdef bint stated
    cdef Sum picodollar
    cdef dict purchases
    cdef Refusal refusal

    cdef Purchase purchase(self, Text model)
    cdef bint add_model(self, Purchase purchase, const Usage* usage, int64_t time_ms, Sum* total) except -1
    cdef bint add_tool(self, Purchase purchase, Text tool, int64_t calls, Sum* total) except -1
    cdef ToolCost tool_cost(self, str model, str tool)


# For a valid usage. False if the book does not give its cost on that channel.
cdef bint find_cost(Book book, Text channel, Text model, const Usage* usage, int64_t time_ms, Cost* cost) except -1
