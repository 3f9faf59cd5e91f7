cimport cython
from libc.stdint cimport INT64_MAX, int64_t

from quotad.ledger.containers.numbers cimport int128
from quotad.ledger.state.rules cimport Rules


# One period of a budget. It counts the reservations and Charges whose sequence numbers are in [first, until).
cdef struct Spending:
    int128 held
    int64_t spent
    int64_t open_reservations  # Of any model, since Extend may switch one into the budget.
    int64_t end_ms  # 0 until the first period is opened.
    int64_t first
    int64_t until
    bint interrupted  # A jump of the clock ended it, so it may yet be taken up again.


@cython.final
@cython.no_gc
cdef class Meter:
    cdef Spending current
    cdef readonly Meter next
    cdef tuple models
    cdef int64_t limit
    cdef int64_t alert_at  # The lowest threshold.
    cdef bytes alert_percents  # In rising order.
    cdef bint soft
    cdef bint dormant  # An earlier plan had it. It binds nothing, and counts on in case that plan returns.
    cdef int64_t window_ms  # The length of a period that starts at first use, or 0. Until then it has no end.
    cdef readonly bytes name
    cdef bytes period  # An encoded Period, or None for all time.
    cdef int64_t sequence  # Of the record that set the budget.
    cdef Spending* past
    cdef size_t past_count
    cdef int64_t resume_end_ms  # The end that the current period had before the clock was set back, or 0.
    cdef int64_t setbacks  # Those of the clock, when its end was last checked. It is not saved.

    cdef int open_period(self, int64_t sequence, int64_t end_ms, bint interrupted) except -1
    cdef int move_end(self, int64_t end_ms) except -1
    cdef int keep_past(self, Spending spending) except -1


cdef Meter meters_for(Rules rules, Meter previous, int64_t sequence, bint by_any_name)


cdef inline bint awaits_use(Meter meter) noexcept:
    return meter.window_ms != 0 and meter.current.end_ms == INT64_MAX


cdef inline int64_t threshold_of(Meter meter, int percent) noexcept:
    return <int64_t>cython.cdiv(<int128>meter.limit * percent + 99, <int128>100)


cdef inline Spending* spending_of(Meter meter, int64_t sequence) noexcept:
    """The period that counts a reservation or Charge, or NULL if it is over and no longer kept."""
    if sequence >= meter.current.first:
        return &meter.current
    cdef size_t index
    for index in range(meter.past_count):
        if meter.past[index].first <= sequence < meter.past[index].until:
            return &meter.past[index]
    return NULL
