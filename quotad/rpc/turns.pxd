cimport cython
from libc.stdint cimport int64_t
from posix.time cimport CLOCK_MONOTONIC, clock_gettime, timespec

cdef enum:
    SLICE_NS = 4_000_000


cdef class Job:
    cdef bint step(self, int64_t until_ns) except -1
    cdef int abandon(self, object refusal) except -1


@cython.final
cdef class Turns:
    cdef int64_t spent_ns  # On new calls, in this turn of the loop.
    cdef bint is_scheduled, is_stopped
    cdef object call_soon, fail, check_open
    cdef dict lines  # By token, in the order of their next turns.
    cdef int64_t arrivals

    cdef int note(self, int64_t started_ns) except -1
    cdef int check_room(self, str token, size_t size) except -1
    cdef int add(self, str token, size_t size, Job job, bint has_run) except -1
    cdef int schedule(self) except -1
    cdef int step_next(self, int64_t until_ns) except -1


cdef inline int64_t monotonic_ns() noexcept:
    cdef timespec now
    clock_gettime(CLOCK_MONOTONIC, &now)
    return now.tv_sec * 1_000_000_000 + now.tv_nsec
