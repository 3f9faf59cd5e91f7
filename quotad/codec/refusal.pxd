cimport cython
from libc.stdint cimport int64_t

from quotad.codec.memory cimport Buffer, Text
from quotad.codec.messages cimport Duration, Status, StringEntry

cdef enum:
    MAX_PLACEHOLDERS = 8


@cython.final
@cython.no_gc
cdef class Refusal:
    cdef int reason
    cdef Buffer message
    cdef const char* unfilled
    cdef size_t[MAX_PLACEHOLDERS] value_starts
    cdef StringEntry[MAX_PLACEHOLDERS] entries
    cdef Duration retry_delay
    cdef Status built

    cdef Refusal start(self, int reason, const char* template)
    cdef Refusal text(self, Text value)
    cdef Refusal word(self, Text value)
    cdef Refusal number(self, int64_t value)
    cdef Refusal retry_after(self, int64_t delay_ms)
    cdef Refusal adopt(self, object refused)
    cdef int copy_literal(self) except -1
    cdef int close_value(self, size_t start) except -1
    cdef const Status* status(self) except NULL
    cdef object as_exception(self)


cdef Text reason_name(int reason) except *
cdef Text shortened(Text text, size_t limit) noexcept
