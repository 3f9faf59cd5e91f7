"""A Meter counts spending against one budget. An account's meters form a chain, in the order of their names.

A hold keeps the period that it was taken in, so a past period is kept while any of its holds is open.
"""

cimport cython
from cpython.mem cimport PyMem_Free, PyMem_Realloc

from quotad.codec.memory cimport Arena, Buffer, text_of, to_bytes
from quotad.codec.messages cimport AccountRules, AccountRulesBudgetsEntry, Budget, decode_AccountRules, encode_Period
from quotad.ledger.containers.numbers cimport clamped, counted
from quotad.ledger.state.rules cimport patterns_from

cdef enum:
    DEFAULT_ALERT_PERCENT = 80
    MAX_INTERRUPTED = 4

DORMANT = "\x01"  # Starts the name of a dormant budget, as no operator's can.

cdef Arena arena = Arena()
cdef Buffer scratch = Buffer()


@cython.final
@cython.no_gc
cdef class Meter:
    def __dealloc__(self):
        PyMem_Free(self.past)

    cdef int open_period(self, int64_t sequence, int64_t end_ms, bint interrupted) except -1:
        cdef size_t index, kept = 0
        cdef int later_interrupted = interrupted
        if self.current.end_ms:
            for index in reversed(range(self.past_count)):
                later_interrupted += self.past[index].interrupted
                self.past[index].interrupted &= later_interrupted <= MAX_INTERRUPTED
            for index in range(self.past_count):
                if self.past[index].open_reservations or self.past[index].interrupted:
                    self.past[kept] = self.past[index]
                    kept += 1
            self.past_count = kept
            if self.current.open_reservations or interrupted:
                self.current.until, self.current.interrupted = sequence, interrupted
                self.keep_past(self.current)
            self.current = Spending(
                held=0, spent=0, open_reservations=0, end_ms=0, first=sequence, until=0, interrupted=False
            )
        self.current.end_ms, self.resume_end_ms = end_ms, 0
        return 0

    cdef int move_end(self, int64_t end_ms) except -1:
        """The current period goes on to another end. If a jump cut short a period with that end, the two become one."""
        cdef size_t first = 0
        while first < self.past_count and not (self.past[first].interrupted and self.past[first].end_ms == end_ms):
            first += 1
        if first < self.past_count or end_ms == self.resume_end_ms or awaits_use(self):
            self.resume_end_ms = 0
        else:
            self.resume_end_ms = self.resume_end_ms or self.current.end_ms
        while self.past_count > first:
            self.past_count -= 1
            self.current.held += self.past[self.past_count].held
            self.current.spent = counted(self.current.spent, self.past[self.past_count].spent)
            self.current.open_reservations += self.past[self.past_count].open_reservations
            self.current.first = self.past[self.past_count].first
        self.current.end_ms = end_ms
        return 0

    cdef int keep_past(self, Spending spending) except -1:
        cdef void* larger = PyMem_Realloc(self.past, (self.past_count + 1) * sizeof(Spending))
        if larger == NULL:
            raise MemoryError
        self.past = <Spending*>larger
        self.past[self.past_count] = spending
        self.past_count += 1
        return 0

    @property
    def spent(self):
        return self.current.spent

    @property
    def held(self):
        return clamped(self.current.held)

    @property
    def end_ms(self):
        return self.current.end_ms


cdef Meter meters_for(Rules rules, Meter previous, int64_t sequence, bint by_any_name):
    """The chain for `rules`. It reuses each meter of `previous` whose budget kept its name, period and models."""
    if not rules.has_budgets:
        return None
    arena.reset()
    cdef const AccountRules* given = decode_AccountRules(text_of(rules.encoded), arena)
    cdef size_t index
    cdef list meters = [new_meter(&given.budgets[index], sequence) for index in range(given.budgets_count)]
    if previous is not None:
        reuse(meters, previous, by_any_name)
    cdef Meter meter, chain = None
    for index in reversed(range(given.budgets_count)):
        meter = meters[index]
        set_terms(meter, &given.budgets[index])
        meter.next = chain
        chain = meter
    return chain


cdef Meter new_meter(const AccountRulesBudgetsEntry* entry, int64_t sequence):
    cdef const Budget* budget = entry.value
    cdef Meter meter = Meter.__new__(Meter)
    meter.name = to_bytes(entry.key)
    meter.models = patterns_from(budget.models, budget.models_count)
    meter.sequence = sequence
    if budget.period == NULL or budget.period.from_first_use:
        meter.current.end_ms = INT64_MAX
    if budget.period != NULL:
        encode_Period(budget.period, scratch)
        meter.period = scratch.take()
        if budget.period.from_first_use:
            meter.window_ms = budget.period.every.seconds * 1000 + budget.period.every.nanos // 1_000_000
    return meter


cdef int reuse(list meters, Meter previous, bint by_any_name) except -1:
    """Puts old meters in place of new ones. With `by_any_name`, those that no name claims go to any that fit."""
    cdef list unclaimed = []
    while previous is not None:
        unclaimed.append(previous)
        previous = previous.next
    cdef Meter meter
    cdef list waiting = list(enumerate(meters))
    for any_name in range(1 + by_any_name):
        for index, meter in waiting:
            for previous in unclaimed if meters[index] is meter else ():
                if (previous.period, previous.models) == (meter.period, meter.models):
                    if any_name or previous.name == meter.name:
                        meters[index] = previous
                        unclaimed.remove(previous)
                        break
    return 0


cdef int set_terms(Meter meter, const AccountRulesBudgetsEntry* entry) except -1:
    cdef const Budget* budget = entry.value
    meter.name = to_bytes(entry.key)
    meter.dormant = meter.name.startswith(DORMANT.encode())
    meter.limit = budget.limit_quota
    meter.soft = budget.soft
    cdef set percents = {budget.more_alert_percents[index] for index in range(budget.more_alert_percents_count)}
    percents.add(budget.alert_percent or DEFAULT_ALERT_PERCENT)
    meter.alert_percents = bytes(sorted(percents))
    meter.alert_at = threshold_of(meter, meter.alert_percents[0])
    return 0
