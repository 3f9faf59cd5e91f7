from libc.stdint cimport int64_t, uint64_t

cdef enum:
    REASON_LIMIT = 1700  # An ErrorReason is its gRPC code, at most 16, and two more digits.
    LATENCY_BUCKETS = 19  # Each ends at twice the one before, and the last has no end.
    FIRST_BUCKET_NS = 62_500

cdef enum Verb:
    RESERVE, COMMIT, RELEASE, EXTEND, CHARGE, VERBS


cdef struct Counters:
    uint64_t[<int>VERBS] operations
    uint64_t[<int>LATENCY_BUCKETS] calls
    uint64_t call_ns
    uint64_t unbooked_commits
    uint64_t[<int>REASON_LIMIT] refusals


cdef Counters counters


cdef extern from *:
    int leading_zeros "__builtin_clzll" (unsigned long long bits)


cdef inline void count_call(Counters* counted, int64_t took_ns) noexcept:
    cdef uint64_t steps = <uint64_t>max(took_ns - 1, 0) // FIRST_BUCKET_NS
    counted.calls[min(63 - leading_zeros(2 * steps + 1), <int>LATENCY_BUCKETS - 1)] += 1
    counted.call_ns += max(took_ns, 0)
