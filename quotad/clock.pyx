"""The daemon's time. The ledger has no clock: it is given this with each call."""

from posix.time cimport CLOCK_REALTIME, clock_gettime, timespec
from posix.types cimport clockid_t

cdef clockid_t clock = CLOCK_REALTIME
cdef int64_t clock_offset_ms = 0


cpdef int64_t now_ms() noexcept:
    cdef timespec now
    clock_gettime(clock, &now)
    return now.tv_sec * 1000 + now.tv_nsec // 1_000_000 + clock_offset_ms


def keep_time_by(clockid_t steady_clock, int64_t present_ms):
    """From here on `now_ms` counts from `present_ms` on another clock."""
    global clock, clock_offset_ms
    clock = steady_clock
    clock_offset_ms += present_ms - now_ms()
