# Arithmetic that cannot wrap. Sums of money are worked out in 128 bits, and stored only if they fit in 64.

from libc.stdint cimport INT64_MAX, INT64_MIN, int64_t

from quotad.codec.messages cimport Timestamp


cdef extern from *:
    ctypedef long long int128 "__int128"


cdef inline bint fits(int128 amount) noexcept:
    return INT64_MIN <= amount <= INT64_MAX


cdef inline int64_t clamped(int128 amount) noexcept:
    return INT64_MAX if amount > INT64_MAX else INT64_MIN if amount < INT64_MIN else <int64_t>amount


cdef inline int64_t counted(int64_t total, int64_t change) noexcept:
    """For counters that only feed limits: it stays between 0 and the largest value."""
    return max(0, clamped(<int128>total + change))


cdef inline int64_t ms_or_never(const Timestamp* time) noexcept:
    return INT64_MAX if time == NULL else time.seconds * 1000 + time.nanos // 1_000_000
