"""GetBalance. A confined token learns nothing of the accounts above its subtree, but what is available."""

from libc.stdint cimport INT64_MAX, int64_t

from quotad.codec.memory cimport Arena, Text, allocate, text_of
from quotad.codec.messages cimport BudgetBalance, Grant, GrantBalance, Timestamp, decode_Grant
from quotad.codec.wire cimport add_item
from quotad.ledger.commands.lookup cimport check_name, find_account
from quotad.ledger.commands.upkeep cimport refresh
from quotad.ledger.containers.numbers cimport clamped, int128, ms_or_never
from quotad.ledger.state.accounts cimport Account, balance_of, is_within, name_of, wallet_of
from quotad.ledger.state.budgets cimport Meter
from quotad.ledger.state.funds cimport headroom
from quotad.ledger.state.grants cimport Pot, Purpose, unclaimed
from quotad.ledger.state.sessions cimport Session, left_of
from quotad.ledger.state.state cimport SESSION_ID

from quotad.ledger.state.grants import spending_order


cdef bint get_balance(Ledger ledger, const GetBalanceRequest* request, GetBalanceResponse* response) except -1:
    """`response` must be zeroed."""
    cdef Account account = find_account(ledger, request.account)
    if account is None or not (
        check_name(ledger, "model", request.model, False)
        and check_name(ledger, "group", request.group, False)
        and check_name(ledger, "session_id", request.session_id, False)
    ):
        return False
    refresh(ledger, account)
    cdef Account wallet = wallet_of(account)
    response.available_quota = headroom(account, Purpose(request.model, request.group, True), None).quota
    if is_within(wallet, ledger.scope):
        response.balance_quota, response.held_quota = balance_of(wallet), wallet.held
        response.leased_quota = ledger.state.fleet.leased_from(wallet) if wallet.held else 0
        if request.itemise and wallet.grants is not None:
            add_grants(wallet, response, ledger.arena)
    if request.session_id.size:
        add_session(ledger, account, request.session_id, response)
    while request.itemise and account is not None and is_within(account, ledger.scope):
        add_budgets(account, response, ledger.arena)
        account = account.parent
    return True


cdef int add_session(Ledger ledger, Account account, Text id, GetBalanceResponse* response) except -1:
    cdef Session session = ledger.state.sessions.find(ledger.state.digest(SESSION_ID, account.number, id))
    if session is None:
        return 0
    response.session = <BudgetBalance*>allocate(ledger.arena, sizeof(BudgetBalance))
    response.session.account, response.session.name = name_of(account), id
    response.session.limit_quota, response.session.spent_quota = session.limit, session.spent
    response.session.left_quota = left_of(session.limit, session.spent, session.held)
    response.available_quota = min(response.available_quota, response.session.left_quota)
    return 0


cdef int add_budgets(Account account, GetBalanceResponse* response, Arena arena) except -1:
    cdef Meter meter = account.meters
    cdef BudgetBalance* line
    while meter is not None:
        if not meter.dormant:
            line = <BudgetBalance*>add_item(
                <void**>&response.budgets, &response.budgets_count, sizeof(BudgetBalance), arena
            )
            line.account, line.name, line.soft = name_of(account), text_of(meter.name), meter.soft
            line.limit_quota, line.spent_quota = meter.limit, meter.current.spent
            line.left_quota = clamped(<int128>meter.limit - meter.current.spent - meter.current.held)
            line.reset_time = timestamp(meter.current.end_ms, arena)
            for pattern in meter.models or ():
                (<Text*>add_item(<void**>&line.models, &line.models_count, sizeof(Text), arena))[0] = text_of(pattern)
        meter = meter.next
    return 0


cdef int add_grants(Account wallet, GetBalanceResponse* response, Arena arena) except -1:
    cdef Pot pot
    cdef const Grant* grant
    cdef GrantBalance* line
    for pot in sorted(wallet.grants.pots.values(), key=spending_order):
        grant = decode_Grant(text_of(pot.encoded), arena)
        if pot.ended or not (pot.remaining or grant.renewal != NULL):
            continue
        line = <GrantBalance*>add_item(<void**>&response.grants, &response.grants_count, sizeof(GrantBalance), arena)
        line.id, line.quota, line.left_quota = grant.id, grant.quota, unclaimed(pot, None)
        line.end_time = timestamp(pot.end_ms, arena)
        line.renews = grant.renewal != NULL and pot.end_ms < ms_or_never(grant.expire_time)
        line.models, line.models_count = grant.models, grant.models_count
        line.groups, line.groups_count = grant.groups, grant.groups_count
    return 0


cdef Timestamp* timestamp(int64_t time_ms, Arena arena) except? NULL:
    if time_ms == INT64_MAX:
        return NULL
    cdef Timestamp* time = <Timestamp*>allocate(arena, sizeof(Timestamp))
    time[0] = Timestamp(time_ms // 1000, time_ms % 1000 * 1_000_000)
    return time
