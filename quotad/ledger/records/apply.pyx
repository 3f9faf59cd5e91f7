"""Applies one record to the state. This is the only way that state changes, live and in replay alike.

Nothing here decides or refuses: a record that does not fit the state is a broken invariant.
"""

from libc.stdint cimport INT64_MAX, uint64_t

from quotad.codec.memory cimport Text, same_text, text_of, to_bytes
from quotad.codec.messages cimport (
    Adjusted,
    GrantIssued,
    PeriodOpened,
    Refunded,
    RulesSet,
    Started,
    decode_Record,
    encode_Setting,
    next_in_Records,
)
from quotad.ledger.containers.numbers cimport counted
from quotad.ledger.records.apply_fleet cimport apply_adoption, apply_fleet, apply_reported_receipt, note_for_fleet
from quotad.ledger.records.apply_holds cimport (
    apply_expired,
    apply_extended,
    apply_forgotten,
    apply_receipt,
    apply_released,
    apply_reserved,
    count_in_budget,
    spend,
)
from quotad.ledger.state.accounts cimport balance_of, is_within, wallet_of
from quotad.ledger.state.budgets cimport Meter, Spending, meters_for, spending_of
from quotad.ledger.state.fleet cimport Lease
from quotad.ledger.state.grants cimport Pot
from quotad.ledger.state.rates cimport RateWindow
from quotad.ledger.state.reservations cimport Request, Reservation
from quotad.ledger.state.rules cimport covers, rules_from
from quotad.ledger.state.state cimport ACCOUNT_NAME, ADJUSTMENT_ID
from quotad.pricing.book cimport Book

from heapq import heappush

from quotad.journal.v1 import journal_pb2


def replay(State state not None, bytes block not None):
    """Applies one block of the journal."""
    cdef Text item, rest = text_of(block)
    while next_in_Records(&rest, &item):
        state.arena.reset()
        apply_record(state, decode_Record(item, state.arena))


cdef int apply_record(State state, const Record* record) except -1:
    cdef Account wallet
    state.sequence += 1
    if record.reserved:
        if record.reserved.origin:
            return apply_adoption(state, record.reserved, record.time_ms)
        return apply_reserved(state, record.reserved, record.time_ms)
    if record.receipt:
        if record.receipt.origin and not record.receipt.reservation:
            return apply_reported_receipt(state, record.receipt)
        return apply_receipt(state, record.receipt, record.time_ms)
    if record.released:
        apply_released(state, record.released, record.time_ms)
    elif record.extended:
        apply_extended(state, record.extended, record.time_ms)
    elif record.expired:
        apply_expired(state, record.expired, record.time_ms)
    elif record.forgotten:
        apply_forgotten(state, record.forgotten)
    elif record.charges_forgotten:
        for _ in range(record.charges_forgotten.count):
            state.requests.remove(<Request>state.charge_order.pop())
    elif record.period_opened:
        apply_period_opened(state, record.period_opened)
    elif record.account_created:
        add_account(state, record.account_created, record.time_ms)
    elif record.rules_set:
        apply_rules_set(state, record.rules_set)
    elif record.adjusted:
        apply_adjusted(state, record.adjusted)
    elif record.grant_issued:
        apply_grant_issued(state, record.grant_issued)
    elif record.grant_ended:
        wallet = state.numbered(record.grant_ended.account)
        if not state.node:  # All that a sidecar has not spent of a lease must lapse, to be handed back.
            pay_debt_from_grants(wallet)
        pot_in(wallet, record.grant_ended.grant).ended = True
        wallet.grants.arrange()
    elif record.lapsed:
        wallet = state.numbered(record.lapsed.account)
        grants_of(wallet).change(pot_in(wallet, record.lapsed.grant), -record.lapsed.quota)
    elif record.refunded:
        apply_refunded(state, record.refunded)
    elif record.prices_set:
        state.book = Book(to_bytes(record.prices_set.document), record.prices_set.version)
        state.books[state.book.version] = state.book
    elif record.setting:
        apply_setting(state, record.setting)
    elif record.started:
        apply_started(state, record.started)
    elif record.fleet:
        apply_fleet(state, record.fleet, record.time_ms)
    elif not record.alert:
        raise RuntimeError(f"record {state.sequence} is of an unknown kind")
    return note_for_fleet(state, record)


cdef int apply_started(State state, const Started* record) except -1:
    if record.secret.size:
        state.set_secret(record.secret)
        state.node = record.node
    state.settlements = state.settlements.with_limit(record.remembered_settlements)
    return state.begin_start(state.sequence, record.nonce)


cdef int apply_setting(State state, const Setting* record) except -1:
    encode_Setting(record, state.scratch)
    setting = journal_pb2.Setting.FromString(state.scratch.take())
    before = state.settings.get(setting.key)
    if before is not None and before.HasField("token"):
        del state.token_keys[before.token.secret_sha256]
    if setting.WhichOneof("value"):
        state.settings[setting.key] = setting
    else:
        state.settings.pop(setting.key, None)
    if record.token:
        state.token_keys[setting.token.secret_sha256] = setting.key
        state.fleet.token_changes.append(setting.key)
    state.settings_changes += 1
    return 0


cdef Account add_account(State state, const AccountCreated* record, int64_t time_ms):
    cdef Account account = Account.__new__(Account)
    account.name = to_bytes(record.name)
    account.key = state.hash(ACCOUNT_NAME, 0, record.name)
    account.number = len(state.accounts) + 1
    account.parent = state.numbered(record.parent) if record.parent else None
    account.has_wallet = record.wallet or account.parent is None
    account.test = record.test
    account.borrows = record.borrows and account.parent is not None
    account.created_ms = time_ms
    account.plain = record.opening_quota
    set_rules(state, account, record.rules)
    state.accounts.append(account)
    state.accounts_by_name.add(account)
    return account


cdef int set_rules(State state, Account account, Text encoded) except -1:
    account.rules = rules_from(encoded)
    account.meters = meters_for(account.rules, account.meters, state.sequence)
    if not (account.rules.requests_per_minute or account.rules.tokens_per_minute):
        account.rate_window = None
    elif account.rate_window is None:
        account.rate_window = RateWindow()
    return 0


cdef int apply_rules_set(State state, const RulesSet* record) except -1:
    cdef Account account = state.numbered(record.account)
    set_rules(state, account, record.rules)
    cdef Meter meter = account.meters
    while meter is not None:
        if meter.sequence == state.sequence and account.open_reservations:
            count_open_holds(state, account, meter)
        meter = meter.next
    return 0


cdef int count_open_holds(State state, Account account, Meter new_meter) except -1:
    cdef Reservation reservation = state.reservations.following(None)
    while reservation is not None:
        if not reservation.expired and is_within(reservation.account, account):
            count_in_budget(new_meter, reservation, 1)
        reservation = state.reservations.following(reservation)
    for lease in state.fleet.leases_under(account):
        count_in_budget(new_meter, (<Lease>lease).hold, 1)
    return 0


cdef int apply_period_opened(State state, const PeriodOpened* record) except -1:
    cdef Meter meter = state.numbered(record.account).meters
    while meter is not None:
        if same_text(text_of(meter.name), record.budget):
            return meter.open_period(state.sequence, record.end_ms)
        meter = meter.next
    raise RuntimeError(f"account number {record.account} has no such budget")


cdef Request remember_adjustment(State state, Account account, Text id, uint64_t fingerprint, int64_t quota):
    cdef Request request = state.add_request(ADJUSTMENT_ID, account, id, fingerprint)
    request.quota = quota
    request.left = balance_of(wallet_of(account))
    return request


cdef int apply_adjusted(State state, const Adjusted* record) except -1:
    cdef Account wallet = state.numbered(record.account)
    spend(wallet, -record.quota, record.shares, record.shares_count)
    remember_adjustment(state, wallet, record.id, record.fingerprint, record.quota)
    return 0


cdef Grants grants_of(Account wallet):
    if wallet.grants is None:
        wallet.grants = Grants()
    return wallet.grants


cdef Pot pot_in(Account wallet, int64_t sequence):
    return grants_of(wallet).pots[sequence]


cdef int schedule_grant_end(State state, Account wallet, int64_t end_ms) except -1:
    if end_ms != INT64_MAX:
        heappush(state.grant_ends, (end_ms, wallet.number))
    return 0


cdef int64_t pay_debt(Account wallet, int64_t quota) noexcept:
    """Credit on its way to a grant pays off debt first. Returns the rest."""
    cdef int64_t paid = 0 if wallet.plain >= 0 else quota if wallet.plain <= -quota else -wallet.plain
    wallet.plain += paid
    return quota - paid


cdef int pay_debt_from_grants(Account wallet) except -1:
    """A charge can run up debt while a grant is held. What was freed since pays it, rather than lapsing."""
    cdef Pot pot
    cdef int64_t free
    for pot in grants_of(wallet).spendable:
        if wallet.plain < 0 and not pot.ended and pot.models is None and pot.groups is None:
            free = pot.remaining - pot.held
            wallet.grants.change(pot, pay_debt(wallet, free) - free)
    return 0


cdef int apply_grant_issued(State state, const GrantIssued* record) except -1:
    cdef Account wallet = state.numbered(record.account)
    pay_debt_from_grants(wallet)
    grants_of(wallet).add(state.sequence, record.grant, pay_debt(wallet, record.grant.quota), record.end_ms)
    wallet.grants.arrange()
    if not record.renewal:
        remember_adjustment(state, wallet, record.grant.id, record.fingerprint, record.grant.quota)
    return schedule_grant_end(state, wallet, record.end_ms)


cdef int give_back(Account wallet, const Refunded* record) except -1:
    wallet.plain += record.quota - record.expired_quota - sum(
        [share.quota for share in record.shares[:record.shares_count]]
    )
    for share in record.shares[:record.shares_count]:
        grants_of(wallet).change(pot_in(wallet, share.grant), pay_debt(wallet, share.quota))
    return 0


cdef int apply_refunded(State state, const Refunded* record) except -1:
    cdef Account account = state.numbered(record.account)
    cdef Account wallet = wallet_of(account)
    if record.quota < 0:
        spend(wallet, -record.quota, record.shares, record.shares_count)
    else:
        give_back(wallet, record)
    state.refunded[record.receipt] = state.refunded.get(record.receipt, 0) + record.quota
    if record.correction:
        returned = state.corrected.get(record.receipt, (0, 0))[0] + record.quota
        state.corrected[record.receipt] = (returned, record.correction.terms.price_version)
    else:
        remember_adjustment(state, account, record.id, record.fingerprint, record.quota).detail = record.expired_quota

    cdef Meter meter
    cdef Spending* spending
    while account is not None:
        meter = account.meters
        while meter is not None:
            spending = spending_of(meter, record.reservation or record.receipt)
            if spending != NULL and meter.sequence < record.receipt and covers(meter.models, record.model):
                spending.spent = counted(spending.spent, -record.quota)
            meter = meter.next
        account = account.parent
    return 0
