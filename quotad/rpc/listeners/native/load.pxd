cimport cython
from libc.stdint cimport int64_t
from posix.time cimport CLOCK_MONOTONIC, clock_gettime, timespec


cdef inline int64_t monotonic_ns() noexcept:
    cdef timespec now
    clock_gettime(CLOCK_MONOTONIC, &now)
    return <int64_t>now.tv_sec * 1_000_000_000 + now.tv_nsec


@cython.final
cdef class Load:
    cdef int64_t backlog_ns
    cdef int64_t now_ns  # When the work in hand began.
    cdef int64_t rested_since_ns
    cdef bint turn_ended
    cdef int64_t turn_ns
    cdef int64_t turn_reads
    cdef bint turn_shed
    cdef int long_turns
    cdef int64_t share_ns  # What one read may take before it is shed. 0 unless overloaded.
    cdef int64_t allowance_ns

    cdef void begin_read(self) noexcept
    cdef void begin_replies(self) noexcept
    cdef void end_work(self) noexcept
    cdef void judge_turn(self) noexcept
    cdef bint should_shed(self, size_t request_bytes) noexcept
