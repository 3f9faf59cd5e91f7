"""Adds up each session from the journal alone, and checks that no hold was admitted past its limit.

It passes over a session that began before the checkpoint, or that a million others have been used since.
"""

cimport cython
from libc.stdint cimport INT64_MAX

from quotad.codec.memory cimport to_bytes
from quotad.codec.messages cimport Receipt, Reserved

from collections import OrderedDict

cdef enum:
    MAX_FOLLOWED = 1_000_000


@cython.final
@cython.no_gc
cdef class Run:
    cdef int64_t limit
    cdef object used  # Spent and held.


@cython.final
cdef class SessionSums:
    def __init__(self, on_fault):
        self.sessions, self.holds, self.on_fault = OrderedDict(), {}, on_fault

    cdef int add(self, const Record* record, int64_t sequence) except -1:
        if record.reserved and record.reserved.hold.carried.session:
            add_hold(self, record.reserved, sequence)
        elif record.receipt and record.receipt.session.size:
            add_charge(self, record.receipt)
        elif record.extended and record.extended.reservation in self.holds:
            run, _ = self.holds[record.extended.reservation]
            self.free(record.extended.reservation)
            self.holds[record.extended.reservation] = run, record.extended.hold.quota
            (<Run>run).used += record.extended.hold.quota
        elif record.released:
            self.free(record.released.reservation)
        elif record.expired:
            self.free(record.expired.reservation)
        elif record.reopened:  # The clock was set back, and holds return whatever room there is.
            self.sessions.clear()
        return 0

    cdef object run_of(self, int64_t account, bytes id, bint opens):
        """None if it is not followed."""
        cdef Run run = self.sessions.pop((account, id), None)
        if opens:
            run = Run()
            run.limit, run.used = INT64_MAX, 0
        if run is not None:
            self.sessions[account, id] = run
            if len(self.sessions) > MAX_FOLLOWED:
                self.sessions.popitem(last=False)
        return run

    cdef int free(self, int64_t reservation) except -1:
        if self.holds and reservation in self.holds:
            run, quota = self.holds.pop(reservation)
            (<Run>run).used -= quota
        return 0


cdef int add_hold(SessionSums sums, const Reserved* reserved, int64_t sequence) except -1:
    given = reserved.hold.carried.session
    cdef Run run = sums.run_of(reserved.account, to_bytes(given.id), reserved.opens_session)
    if run is None:
        return 0
    if given.has_limit_quota:
        run.limit = min(run.limit, given.limit_quota)
    run.used += reserved.hold.quota
    sums.holds[sequence] = run, reserved.hold.quota
    if reserved.hold.quota and run.limit != INT64_MAX and run.used > run.limit and not reserved.shadow:
        sums.on_fault(f"record {sequence} takes a session to {run.used}, past its limit of {run.limit}")
    return 0


cdef int add_charge(SessionSums sums, const Receipt* receipt) except -1:
    sums.free(receipt.reservation)
    cdef Run run = sums.run_of(receipt.account, to_bytes(receipt.session), receipt.opens_session)
    if run is not None:
        run.used += receipt.quota
        if receipt.has_session_limit_quota:
            run.limit = min(run.limit, receipt.session_limit_quota)
    return 0
