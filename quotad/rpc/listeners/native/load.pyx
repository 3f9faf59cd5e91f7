"""Tells when to shed.

A turn is one round of reading every connection, syncing and replying, so its length is how long a call waits.
The sync is not counted: a slow disk makes groups larger, and refusing calls would not speed it up.

After several long turns in a row, each read gets an equal share of the time that a turn should take, and is shed past
that: the connections that send most lose most. A refusal costs nearly what a small call does, so refusing everything
in excess would leave no time to serve. Refusals are therefore rationed, and the rest waits behind flow control.
"""

cimport cython

cdef enum:
    LONG_TURNS_TO_OVERLOAD = 5
    # Each nanosecond of work earns one of allowance. A shed call costs about ten times the time that it takes.
    SHED_CALL_NS = 16_000
    SHED_BYTE_NS = 16
    MAX_ALLOWANCE_NS = 100_000_000


@cython.final
cdef class Load:
    def __init__(self, double backlog_s):
        self.backlog_ns = <int64_t>(backlog_s * 1e9)

    cdef void begin_read(self) noexcept:
        self.now_ns = monotonic_ns()
        if self.turn_ended:
            self.judge_turn()
        self.turn_reads += 1

    cdef void begin_replies(self) noexcept:
        self.now_ns = monotonic_ns()
        self.turn_ended = True

    cdef void end_work(self) noexcept:
        self.rested_since_ns = monotonic_ns()
        cdef int64_t worked_ns = self.rested_since_ns - self.now_ns
        self.turn_ns += worked_ns
        self.allowance_ns = min(self.allowance_ns + worked_ns, <int64_t>MAX_ALLOWANCE_NS)

    @cython.cdivision(True)
    cdef void judge_turn(self) noexcept:
        cdef bint rested = self.now_ns - self.rested_since_ns > self.backlog_ns
        if not rested and (self.turn_ns > self.backlog_ns or self.turn_shed):
            self.long_turns = min(self.long_turns + 1, <int>LONG_TURNS_TO_OVERLOAD)
        else:
            self.long_turns = 0
        self.share_ns = 0
        if self.long_turns == LONG_TURNS_TO_OVERLOAD:
            self.share_ns = 1 + self.backlog_ns // max(self.turn_reads, 1)
        self.turn_ns = self.turn_reads = 0
        self.turn_ended = self.turn_shed = False

    cdef bint should_shed(self, size_t request_bytes) noexcept:
        if self.share_ns == 0 or self.allowance_ns <= 0 or monotonic_ns() - self.now_ns < self.share_ns:
            return False
        self.allowance_ns -= SHED_CALL_NS + SHED_BYTE_NS * <int64_t>request_bytes
        self.turn_shed = True
        return True
