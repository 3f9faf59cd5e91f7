"""What the ledger knows of its clock's jumps. Downtime is one too, since at a start it looks the same as a fault.

Dates, such as a grant's end, go by the clock. Durations, such as a hold's life and the time for which an id is
remembered, go by steady time: the clock less `skew_ms`, which no jump moves.
"""

cimport cython

cdef enum:
    MAX_SKIPPED = 64
    # A jump is believed once the daemon has run this long without its being undone.
    PROBATION_MS = 7 * 24 * 3_600_000


@cython.final
cdef class Timeline:
    def __cinit__(self):
        self.skipped = []

    cdef int note_jump(self, int64_t from_ms, int64_t to_ms) except -1:
        self.skew_ms += to_ms - from_ms
        if to_ms < from_ms:
            self.setbacks += 1
            self.skipped = [(start, min(end, to_ms)) for start, end in self.skipped if start < to_ms]
            return 0
        self.skipped.append((from_ms, to_ms))
        if len(self.skipped) > MAX_SKIPPED:
            self.skipped.remove(min([(end - start, (start, end)) for start, end in self.skipped])[1])
        return 0

    cdef bint was_skipped(self, int64_t time_ms) except -1:
        for start, end in self.skipped:
            if start < time_ms <= end:
                return True
        return False

    def jumped_over(self, int64_t time_ms):
        return self.was_skipped(time_ms)

    cdef int64_t trusted(self, int64_t now_ms) except? -1:
        """The time, less the jumps that are not yet believed."""
        cdef int64_t doubted_ms = 0, run_ms = 0, until_ms = now_ms
        for start, end in reversed(self.skipped):
            run_ms += until_ms - end
            if run_ms >= PROBATION_MS:
                break
            doubted_ms += end - start
            until_ms = start
        return now_ms - doubted_ms
