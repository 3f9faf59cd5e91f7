# cython: boundscheck=False, wraparound=False
"""A connection's calls. A call lasts, and counts against the memory budget, until its stream has closed and its
reply has left the queue that waits for the sync. Then it returns to a pool, so that most calls allocate nothing.
"""

cimport cython
from libc.stdint cimport INT64_MAX

from quotad.codec.memory cimport Buffer

cdef enum:
    MAX_POOLED_CALLS = 8192
    POOLED_BUFFER_BYTES = 1024
    CALL_OVERHEAD_BYTES = 1024  # Our objects and the library's.
    # A connection may always use this much, so that others cannot lock it out by filling the budget.
    ASSURED_BYTES = 128 << 10

cdef Call pool = None
cdef size_t pooled = 0


@cython.final
@cython.no_gc
cdef class Call:
    def __cinit__(self):
        self.request = Request()
        self.response = Response()


cdef Call fresh_call():
    global pool, pooled
    if pool is None:
        return Call()
    cdef Call call = pool
    pool, call.next = call.next, None
    pooled -= 1
    return call


cdef int recycle(Call call) except -1:
    global pool, pooled
    call.request.reset()
    if call.exchange is not None:  # Its task may not have stopped yet, so it is not used again.
        call.exchange = call.response.when_sent = None
        return 0
    call.response.reset()
    call.foreign = call.admitted = call.decided = call.ends_block = call.closed = False
    call.counted_bytes = 0
    call.handler = None
    if pooled < MAX_POOLED_CALLS and is_small(call):
        call.next, pool = pool, call
        pooled += 1
    return 0


cdef inline bint is_small(Call call) noexcept:
    cdef Response response = call.response
    return max(call.request.body.capacity, response.body.capacity, response.status_text.capacity) <= POOLED_BUFFER_BYTES


@cython.final
cdef class Budget:
    """The bytes that the calls of all of a listener's connections hold."""

    def __init__(self, size_t total_limit, size_t connection_limit):
        self.total_limit = total_limit
        self.connection_limit = connection_limit


@cython.final
cdef class Calls:
    def __init__(self, Budget budget not None):
        self.budget = budget
        self.slots = []

    cdef Call open(self, int32_t stream_id):
        cdef Call call = fresh_call()
        call.stream_id = stream_id
        call.deadline_ns = INT64_MAX
        call.slot = self.count
        if self.count == len(self.slots):
            self.slots.append(call)
        else:
            self.slots[self.count] = call
        self.count += 1
        self.recount(call)
        return call

    cdef void recount(self, Call call) noexcept:
        cdef size_t size = CALL_OVERHEAD_BYTES + call.request.header_bytes + call.request.body.capacity
        size += call.response.body.capacity + call.response.status_text.capacity
        self.used += size - call.counted_bytes
        self.budget.used += size - call.counted_bytes
        call.counted_bytes = size

    cdef bint is_full(self) noexcept:
        if self.used > self.budget.connection_limit:
            return True
        return self.budget.used > self.budget.total_limit and self.used > ASSURED_BYTES

    cdef void hold(self, Call call) noexcept:
        """Queues a decided call until the sync. Its request is no longer needed."""
        call.decided = call.held = True
        call.request.inflated = None
        if call.request.body.capacity > POOLED_BUFFER_BYTES:
            call.request.body = Buffer()
        self.recount(call)
        self.held_bytes += call.counted_bytes
        if self.last_held is None:
            self.first_held = call
        else:
            self.last_held.next = call
        self.last_held = call

    cdef bint end_group(self) noexcept:
        """Whether any call was held since the last time."""
        if self.last_held is None or self.last_held.ends_block:
            return False
        self.last_held.ends_block = True
        return True

    cdef Call take_held(self):
        cdef Call call = self.first_held
        self.first_held, call.next = call.next, None
        if self.first_held is None:
            self.last_held = None
        self.held_bytes -= call.counted_bytes
        call.held = False
        return call

    cdef int close(self, Call call) except -1:
        """A held call stays until it is closed again."""
        call.closed = True
        if call.held:
            return 0
        self.count -= 1
        cdef Call last = <Call>self.slots[self.count]
        last.slot = call.slot
        self.slots[call.slot] = last
        self.slots[self.count] = None
        self.used -= call.counted_bytes
        self.budget.used -= call.counted_bytes
        return recycle(call)

    cdef list snapshot(self):
        return self.slots[:self.count]
