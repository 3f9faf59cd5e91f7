cimport cython
from libc.stdint cimport int64_t
from posix.time cimport CLOCK_MONOTONIC, clock_gettime, clockid_t, timespec


cdef inline int64_t clock_ns(clockid_t clock) noexcept:
    cdef timespec now
    clock_gettime(clock, &now)
    return <int64_t>now.tv_sec * 1_000_000_000 + now.tv_nsec


cdef inline int64_t monotonic_ns() noexcept:
    return clock_ns(CLOCK_MONOTONIC)


@cython.final
cdef class Turns:
    cdef object after_sync
    cdef int64_t now_ns  # When the work in hand began.
    cdef int64_t arrived_ns  # When the bytes in hand were read.
    cdef int64_t rested_since_ns
    cdef int64_t turn_ns
    cdef int64_t turn_limit_ns
    cdef int64_t last_sync_ns
    cdef int64_t shortest_turn_ns

    cdef object queue
    cdef bint queueing, is_scheduled
    cdef int unsynced_turns
    cdef int64_t queueing_since_ns
    cdef size_t queued_bytes
    cdef size_t queue_limit_bytes

    cdef int64_t backlog_ns
    cdef bint overloaded  # For the bytes in hand.
    cdef int64_t cpu_ns
    cdef int64_t next_shed_cpu_ns

    cdef void begin_work(self, int64_t arrived_ns) noexcept
    cdef void end_work(self) noexcept
    cdef void end_turn(self) noexcept
    cdef bint has_room(self) noexcept
    cdef int enqueue(self, object step) except -1
    cdef int close_turn(self) except -1
    cdef int schedule_turn(self) except -1
    cdef bint should_shed(self, size_t request_bytes) noexcept
