cimport cython
from libc.stdint cimport int64_t


@cython.final
cdef class Timeline:
    cdef readonly int64_t last_ms  # Of the last record.
    cdef int64_t before_start_ms  # Of the record before the last Started. It is not saved.
    cdef readonly int64_t skew_ms  # The sum of the jumps.
    cdef readonly int64_t setbacks  # How many were backwards.
    cdef readonly list skipped  # (from, to) of the latest jumps forwards that none has undone.

    cdef int note_jump(self, int64_t from_ms, int64_t to_ms) except -1
    cdef bint was_skipped(self, int64_t time_ms) except -1
    cdef int64_t trusted(self, int64_t now_ms) except? -1
