"""A sliding window of the last minute's requests and tokens.

Each second's traffic leaves the window a minute after its last request, so no 60 seconds ever admit more than the
limit. A token bucket would admit up to twice that.
"""

cimport cython
from cpython.mem cimport PyMem_Free, PyMem_Realloc
from libc.string cimport memmove

from quotad.ledger.containers.numbers cimport int128
from quotad.pricing.token_fields cimport TOKEN_KIND_COUNT, read_tokens

cdef enum:
    WINDOW_MS = 60_000
    MAX_SECONDS = 64

# Above any limit that may be set, and small enough that a window's sum cannot overflow.
cdef int64_t MAX_TOKENS = 1LL << 52


cdef int64_t tokens_in(const Usage* usage) noexcept:
    """Every token of a usage that has been priced, and so has no negative count."""
    if usage == NULL:
        return 0
    cdef int64_t[TOKEN_KIND_COUNT] counts
    cdef int128 total = 0
    cdef size_t index
    read_tokens(usage, counts)
    for index in range(<size_t>TOKEN_KIND_COUNT):
        total += counts[index]
    for index in range(usage.other_models_count):
        total += tokens_in(usage.other_models[index].usage)
    return MAX_TOKENS if total > MAX_TOKENS else <int64_t>total


cdef inline bint has_left(const SavedSecond* second, int64_t now_ms) noexcept:
    """Traffic from far in the future, after the clock was set back, leaves too."""
    return not -WINDOW_MS < now_ms - second.last_ms < WINDOW_MS


cdef inline void add_tokens(RateWindow window, SavedSecond* second, int64_t tokens) noexcept:
    cdef int64_t after = min(max(second.tokens + tokens, 0), MAX_TOKENS)
    window.total.tokens += after - second.tokens
    second.tokens = after


@cython.final
@cython.no_gc
cdef class RateWindow:
    def __dealloc__(self):
        PyMem_Free(self.seconds)

    cdef Load load(self, int64_t now_ms) noexcept:
        cdef Load load = self.total
        cdef int index = 0
        while index < self.count and has_left(&self.seconds[index], now_ms):
            load.requests -= self.seconds[index].requests
            load.tokens -= self.seconds[index].tokens
            index += 1
        return load

    cdef int64_t wait_ms(self, Load excess, int64_t now_ms) noexcept:
        """How long until the load has fallen by `excess`."""
        cdef int index = 0
        cdef int64_t leaves_ms = now_ms + 1
        while index < self.count and has_left(&self.seconds[index], now_ms):
            index += 1
        while index < self.count and (excess.requests > 0 or excess.tokens > 0):
            excess.requests -= self.seconds[index].requests
            excess.tokens -= self.seconds[index].tokens
            leaves_ms = max(leaves_ms, self.seconds[index].last_ms + WINDOW_MS)
            index += 1
        return leaves_ms - now_ms

    cdef int add(self, Load load, int64_t sequence, int64_t now_ms) except -1:
        cdef int gone = 0
        while gone < self.count and has_left(&self.seconds[gone], now_ms):
            gone += 1
        if gone:
            self.total = self.load(now_ms)
            self.count -= gone
            memmove(self.seconds, self.seconds + gone, self.count * sizeof(SavedSecond))
        if self.count == 0 or (
            now_ms // 1000 > self.seconds[self.count - 1].last_ms // 1000 and self.count < MAX_SECONDS
        ):
            self.restore(SavedSecond(sequence=sequence, last_ms=now_ms, requests=0, tokens=0))
        cdef SavedSecond* newest = &self.seconds[self.count - 1]
        newest.last_ms = max(newest.last_ms, now_ms)
        newest.requests += load.requests
        self.total.requests += load.requests
        add_tokens(self, newest, load.tokens)
        return 0

    cdef bint correct(self, int64_t reservation, int64_t tokens, int64_t now_ms) noexcept:
        """Changes a reservation's count in the second that it was made. False if that has left the window."""
        cdef int index = self.count - 1
        while index >= 0 and self.seconds[index].sequence > reservation:
            index -= 1
        if index < 0 or has_left(&self.seconds[index], now_ms):
            return False
        add_tokens(self, &self.seconds[index], tokens)
        return True

    cdef int restore(self, SavedSecond second) except -1:
        cdef void* larger
        if self.count == self.capacity:
            larger = PyMem_Realloc(self.seconds, max(2, 2 * self.capacity) * sizeof(SavedSecond))
            if larger == NULL:
                raise MemoryError
            self.seconds = <SavedSecond*>larger
            self.capacity = max(2, 2 * self.capacity)
        self.seconds[self.count] = second
        self.count += 1
        self.total.requests += second.requests
        self.total.tokens += second.tokens
        return 0

    def requests_and_tokens(self, int64_t now_ms):
        cdef Load load = self.load(now_ms)
        return load.requests, load.tokens
