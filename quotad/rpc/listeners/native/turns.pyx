"""Shares the thread between connections, and tells when to shed.

A turn is the reading done for one block of the journal, while the last is written. It is kept short, because thousands
of calls at once no longer fit in the processor's cache, but long enough that a slow disk does not dominate. Bytes that
arrive when the turn is spent wait unparsed, and their connections are served round robin.

Calls are shed when their bytes have waited too long in a queue that has not emptied for a while, so the connections
that send most lose most. A refusal costs nearly what a small call does, and refusing all of an excess would leave no
time to serve. Refusals are therefore rationed, and the rest of the excess waits behind flow control.
"""

cimport cython
from posix.time cimport CLOCK_THREAD_CPUTIME_ID

import asyncio
from collections import deque

cdef enum:
    LONGEST_TURN_NS = 50_000_000
    # Part of a sync's time grows with the turn, so a much larger factor would lengthen turns without end.
    TURN_PER_SYNC = 4
    MOST_UNSYNCED_TURNS = 2
    BACKLOGS_TO_OVERLOAD = 5
    # The processor time that must pass for each shed call: about twenty times what it costs.
    SHED_CALL_NS = 40_000
    SHED_BYTE_NS = 50
    SHED_BURST_NS = 20_000_000


@cython.final
cdef class Turns:
    def __init__(self, after_sync, limits):
        self.after_sync = after_sync
        self.backlog_ns = round(limits.backlog_s * 1e9)
        self.queue_limit_bytes = limits.total_buffer_bytes // 2
        self.turn_limit_ns = self.shortest_turn_ns = round(limits.turn_s * 1e9)
        self.queue = deque()

    cdef void begin_work(self, int64_t arrived_ns) noexcept:
        self.now_ns = monotonic_ns()
        self.arrived_ns = arrived_ns
        self.overloaded = (
            self.now_ns - arrived_ns > self.backlog_ns
            and self.queueing
            and self.now_ns - self.queueing_since_ns > BACKLOGS_TO_OVERLOAD * self.backlog_ns
        )
        if self.overloaded:
            self.cpu_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID)

    cdef void end_work(self) noexcept:
        self.rested_since_ns = monotonic_ns()
        self.turn_ns += self.rested_since_ns - self.now_ns

    cdef void end_turn(self) noexcept:
        """A sync has finished."""
        if self.turn_ns == 0:
            return
        self.now_ns = monotonic_ns()
        cdef int64_t sync_ns = self.now_ns - self.rested_since_ns
        cdef int64_t worthwhile_ns = TURN_PER_SYNC * min(sync_ns, self.last_sync_ns)  # One slow sync is no trend.
        self.last_sync_ns = sync_ns
        self.turn_limit_ns = max(min(worthwhile_ns, <int64_t>LONGEST_TURN_NS), self.shortest_turn_ns)
        self.turn_ns = 0

    cdef bint has_room(self) noexcept:
        return self.turn_ns < self.turn_limit_ns and not self.queueing

    cdef int enqueue(self, object step) except -1:
        """`step` does a little of one connection's work, and returns whether there is more."""
        self.queue.append(step)
        if not self.queueing:
            self.queueing = True
            self.queueing_since_ns = monotonic_ns()
            self.close_turn()
        return 0

    cdef int close_turn(self) except -1:
        self.unsynced_turns += 1
        self.after_sync(self.note_synced)
        return self.schedule_turn()

    cdef int schedule_turn(self) except -1:
        if self.queueing and not self.is_scheduled and self.unsynced_turns < MOST_UNSYNCED_TURNS:
            self.is_scheduled = True
            asyncio.get_running_loop().call_soon(self.take_turn)  # After the write has begun, or its replies have left.
        return 0

    def note_synced(self):
        self.unsynced_turns -= 1
        self.end_turn()
        self.schedule_turn()

    def take_turn(self):
        self.is_scheduled, self.turn_ns = False, 0
        while self.queue and self.turn_ns < self.turn_limit_ns:
            step = self.queue.popleft()
            if step():
                self.queue.append(step)
        self.queueing = bool(self.queue)
        if self.queueing:
            self.close_turn()

    cdef bint should_shed(self, size_t request_bytes) noexcept:
        if not self.overloaded or self.cpu_ns < self.next_shed_cpu_ns:
            return False
        self.next_shed_cpu_ns = max(self.next_shed_cpu_ns, self.cpu_ns - SHED_BURST_NS)
        self.next_shed_cpu_ns += SHED_CALL_NS + SHED_BYTE_NS * <int64_t>request_bytes
        return True
