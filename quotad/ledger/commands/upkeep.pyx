"""What the passing of time does: holds expire, ids are forgotten, budgets roll over, and grants end or renew."""

from libc.stdint cimport INT64_MAX

from quotad.codec.memory cimport text_of
from quotad.codec.messages cimport PeriodOpened, Record
from quotad.ledger.commands.clock cimport notice_jump
from quotad.ledger.commands.deriving cimport derive_outdated
from quotad.ledger.commands.expiry cimport close_due_holds, reopen, suspend
from quotad.ledger.commands.grant_life cimport end_due_pots, mend_dates
from quotad.ledger.commands.remembering cimport forget_due
from quotad.ledger.commands.session_caps cimport forget_idle_sessions
from quotad.ledger.ledger cimport blank_record, steady_now
from quotad.ledger.state.budgets cimport Meter, awaits_use
from quotad.ledger.state.reservations cimport Reservation

from heapq import heappop

from quotad.ledger.commands.periods import period_end_ms

cdef enum:
    # How much one call to `advance` does, so that nothing that falls due together can stall traffic.
    WALLETS_PER_STEP = 16
    RECORDS_PER_STEP = 64
    SWEPT_PER_STEP = 256


cpdef bint advance(Ledger ledger, int64_t now_ms, Account scope) except -1:
    """Starts a call: sets its time and the subtree that it may see, and does a step of what has fallen due.

    Returns whether more is due.
    """
    ledger.now_ms = now_ms
    ledger.scope = scope
    ledger.errands = None
    ledger.arena.reset()
    if ledger.clock_jump_ms and now_ms != ledger.seen_ms:
        notice_jump(ledger)
    cdef bint more = sweep(ledger) | close_due_holds(ledger) | forget_due(ledger)
    return more | forget_idle_sessions(ledger) | end_due_grants(ledger)


cdef bint end_due_grants(Ledger ledger) except -1:
    cdef list ends = ledger.state.grant_ends
    cdef int64_t until = ledger.state.sequence + RECORDS_PER_STEP
    cdef int _
    for _ in range(WALLETS_PER_STEP):
        if not ends or <int64_t>(<tuple>ends[0])[0] > ledger.now_ms:
            return False
        refresh(ledger, ledger.state.numbered(heappop(ends)[1]))
        if ledger.state.sequence > until:
            break
    return True


cdef bint sweep(Ledger ledger) except -1:
    """After a jump of the clock, looks over the holds and grants that no deadline will bring up."""
    cdef Reservation reservation
    cdef Account account
    cdef int64_t until = ledger.state.sequence + RECORDS_PER_STEP
    cdef int _
    for _ in range(SWEPT_PER_STEP):
        if ledger.unswept_accounts:
            account = ledger.state.numbered(ledger.unswept_accounts)
            ledger.unswept_accounts -= 1
            if account.grants is not None:
                refresh(ledger, account)
        elif ledger.unswept_slots:
            ledger.unswept_slots -= 1
            reservation = ledger.state.reservations.at(ledger.unswept_slots)
            if reservation is not None:
                sweep_hold(ledger, reservation)
        else:
            return False
        if ledger.state.sequence > until:
            break
    return True


cdef int sweep_hold(Ledger ledger, Reservation reservation) except -1:
    if ledger.sweep_jump_ms < 0:
        if reservation.suspended:
            refresh(ledger, reservation.account)
            reopen(ledger, reservation)
    elif (
        not reservation.expired
        and reservation.key < ledger.state.start_sequence
        and reservation.deadline_ms <= steady_now(ledger) + ledger.sweep_jump_ms
    ):
        suspend(ledger, reservation)
    return 0


cpdef int refresh(Ledger ledger, Account account) except -1:
    """Brings the rules, budgets and grants at and above an account to the present. Call it before reading them."""
    cdef int64_t setbacks = ledger.state.timeline.setbacks
    cdef Meter meter
    derive_outdated(ledger, account)
    while account is not None:
        meter = account.meters
        while meter is not None:
            if meter.current.end_ms <= ledger.now_ms or meter.setbacks != setbacks:
                meter.setbacks = setbacks
                turn_period(ledger, account, meter)
            start_window(ledger, account, meter)
            meter = meter.next
        if account.grants is not None:
            if account.grants.setbacks != setbacks and not ledger.state.node:
                account.grants.setbacks = setbacks
                mend_dates(ledger, account)
            if account.grants.next_end_ms <= ledger.now_ms:
                end_due_pots(ledger, account)
        account = account.parent
    return 0


cdef int turn_period(Ledger ledger, Account account, Meter meter) except -1:
    """Setting the clock back moves a period's end, and frees nothing that was spent."""
    if meter.period is None:
        return 0
    cdef int64_t now_ms = ledger.now_ms
    cdef int64_t end_ms = window_end_ms(ledger, meter) if meter.window_ms else period_end_ms(meter.period, now_ms)
    if end_ms == meter.current.end_ms:
        return 0
    cdef bint continued = end_ms < meter.current.end_ms or end_ms == meter.resume_end_ms
    return open_period(ledger, account, meter, end_ms, continued)


cdef int64_t window_end_ms(Ledger ledger, Meter meter) except? -1:
    """For a budget whose periods start at first use."""
    if meter.current.end_ms <= ledger.now_ms:
        resumes = ledger.now_ms < meter.resume_end_ms <= ledger.now_ms + meter.window_ms
        return meter.resume_end_ms if resumes else INT64_MAX
    for past in meter.past[:meter.past_count]:
        if past.interrupted and ledger.now_ms < past.end_ms <= ledger.now_ms + meter.window_ms:
            return past.end_ms
    return INT64_MAX if awaits_use(meter) else min(meter.current.end_ms, ledger.now_ms + meter.window_ms)


cdef int start_windows(Ledger ledger, Account account) except -1:
    """Call it after a hold or a charge."""
    cdef Meter meter
    while account is not None:
        meter = account.meters
        while meter is not None:
            start_window(ledger, account, meter)
            meter = meter.next
        account = account.parent
    return 0


cdef inline int start_window(Ledger ledger, Account account, Meter meter) except -1:
    if awaits_use(meter) and (meter.current.held or meter.current.spent):
        open_period(ledger, account, meter, ledger.now_ms + meter.window_ms, True)
    return 0


cdef int open_period(Ledger ledger, Account account, Meter meter, int64_t end_ms, bint continued) except -1:
    cdef PeriodOpened opened = PeriodOpened(
        account=account.number,
        budget=text_of(meter.name),
        end_ms=end_ms,
        interrupted=not continued and ledger.state.timeline.was_skipped(meter.current.end_ms),
        continued=continued,
    )
    cdef Record record = blank_record()
    record.period_opened = &opened
    return ledger.emit(&record)
