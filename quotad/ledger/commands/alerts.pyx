"""Emits an alert when a change has just crossed a line. Each is called after the record that made the change."""

from libc.string cimport memset

from quotad.codec.memory cimport text_of
from quotad.codec.messages cimport (
    ALERT_KIND_BUDGET_SPENT,
    ALERT_KIND_BUDGET_THRESHOLD,
    ALERT_KIND_DEBT,
    ALERT_KIND_HOLD_EXPIRED,
    ALERT_KIND_LOW_BALANCE,
    Alert,
    Record,
)
from quotad.ledger.containers.numbers cimport int128
from quotad.ledger.ledger cimport blank_record
from quotad.ledger.state.accounts cimport balance_of, name_of
from quotad.ledger.state.budgets cimport Meter, Spending, spending_of, threshold_of
from quotad.ledger.state.ids cimport write_reservation_id
from quotad.ledger.state.rules cimport Rules, covers


cpdef int alert_on_fall(Ledger ledger, Account wallet, int64_t fall) except -1:
    cdef int64_t after = balance_of(wallet), mark = wallet.rules.low_balance
    cdef int128 before = <int128>after + fall
    if mark and after <= mark < before:
        emit(ledger, alert_of(ALERT_KIND_LOW_BALANCE, wallet, after, mark))
    if after < 0 <= before and not wallet.rules.unlimited:
        emit(ledger, alert_of(ALERT_KIND_DEBT, wallet, after, 0))
    return 0


def alert_on_new_mark(Ledger ledger not None, Account wallet not None, Rules before not None, int64_t fall=0):
    """A mark that is moved to the balance or above has been crossed too. `fall` has had `alert_on_fall` already."""
    cdef int64_t mark = wallet.rules.low_balance
    if mark and mark != before.low_balance and <int128>balance_of(wallet) + fall <= mark:
        emit(ledger, alert_of(ALERT_KIND_LOW_BALANCE, wallet, balance_of(wallet), mark))


cdef inline bint binds(Meter meter, Text model) except -1:
    return covers(meter.models, model) and not meter.dormant


cdef int alert_on_budgets(Ledger ledger, Account account, Text model, int64_t counted_at, int64_t quota) except -1:
    cdef Meter meter
    cdef const Spending* spending
    cdef char percent
    cdef int64_t threshold
    while account is not None:
        meter = account.meters
        while meter is not None:
            spending = spending_of(meter, counted_at)
            if spending == &meter.current and spending.spent >= meter.alert_at and binds(meter, model):
                for percent in meter.alert_percents:
                    threshold = threshold_of(meter, percent)
                    if spending.spent - quota < threshold <= spending.spent and threshold < meter.limit:
                        emit_for_budget(ledger, ALERT_KIND_BUDGET_THRESHOLD, account, meter, percent)
                if spending.spent - quota < meter.limit <= spending.spent:
                    emit_for_budget(ledger, ALERT_KIND_BUDGET_SPENT, account, meter, 0)
            meter = meter.next
        account = account.parent
    return 0


cdef int alert_on_expiry(Ledger ledger, Reservation reservation) except -1:
    cdef Alert alert = alert_of(ALERT_KIND_HOLD_EXPIRED, reservation.account, reservation.quota, 0)
    alert.reservation_id = write_reservation_id(ledger.state, reservation.key, ledger.arena)
    return emit(ledger, alert)


cdef int alert_on_daemon(Ledger ledger, int kind, Account account, str detail) except -1:
    """It goes to the log too. The account may be None."""
    cdef Alert alert = alert_of(kind, account, 0, 0)
    alert.detail = ledger.arena.keep(detail.encode())
    ledger.notices.append(detail)
    return emit(ledger, alert) if ledger.journal_format >= 2 else 0


cdef int emit_for_budget(Ledger ledger, int kind, Account account, Meter meter, int percent) except -1:
    cdef Alert alert = alert_of(kind, account, meter.current.spent, meter.limit)
    alert.budget = text_of(meter.name)
    alert.percent = percent
    return emit(ledger, alert)


cdef Alert alert_of(int kind, Account account, int64_t quota, int64_t limit) noexcept:
    """Its sequence and time are left out, since they are the record's."""
    cdef Alert alert
    memset(&alert, 0, sizeof(Alert))
    alert.kind = kind
    if account is not None:
        alert.account = name_of(account)
    alert.quota = quota
    alert.limit_quota = limit
    return alert


cdef int emit(Ledger ledger, Alert alert) except -1:
    cdef Record record = blank_record()
    record.alert = &alert
    return ledger.emit(&record)
