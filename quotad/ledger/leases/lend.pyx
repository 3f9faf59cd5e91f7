"""The commands that move leases: the authority lends, and a sidecar takes."""

from libc.stdint cimport INT64_MAX

from quotad.codec.memory cimport text_at
from quotad.codec.messages cimport Leased, LeaseTaken, Record, Result, Share, Status, append_to_BatchResponse
from quotad.ledger.commands.admission cimport Demand, admits, can_hold
from quotad.ledger.commands.grant_life cimport end_grant, lapse_freed
from quotad.ledger.commands.shares cimport may_grow
from quotad.ledger.commands.upkeep cimport refresh
from quotad.ledger.ledger cimport blank_record
from quotad.ledger.state.accounts cimport wallet_of
from quotad.ledger.state.budgets cimport Meter, awaits_use
from quotad.ledger.state.derivations cimport Derivation, derivation_of
from quotad.ledger.state.funds cimport Headroom, headroom, share_out
from quotad.ledger.state.grants cimport Pot, Purpose, Shares
from quotad.ledger.state.memory cimport tenant_of

cdef Purpose ANY_MODEL = Purpose(text_at(NULL, 0), text_at(NULL, 0), False)


cdef int emit_change(Ledger ledger, FleetChange* change) except -1:
    cdef Record record = blank_record()
    record.fleet = change
    return ledger.emit(&record)


def lendable(Ledger ledger not None, Account account not None):
    """The most that could be leased, and until when. (0, 0) if only the authority can apply the account's rules."""
    refresh(ledger, account)
    if not may_grow(ledger, tenant_of(account)):
        return 0, 0
    cdef int64_t end_ms = INT64_MAX
    cdef Account level = account, wallet = wallet_of(account)
    cdef Meter meter
    cdef Derivation derivation
    while level is not None:
        if level.rate_window is not None or level.rules.max_open_reservations:
            return 0, 0
        if level.rules.disabled or level.rules.closed or level.rules.expire_ms <= ledger.now_ms:
            return 0, 0
        end_ms = min(end_ms, level.rules.expire_ms)
        derivation = derivation_of(ledger.state.derivations, level)
        if derivation is not None:
            end_ms = min(end_ms, derivation.due_ms)
        meter = level.meters
        while meter is not None:
            if (meter.models is not None or awaits_use(meter)) and not meter.dormant:
                return 0, 0
            end_ms = min(end_ms, meter.current.end_ms)
            meter = meter.next
        level = level.parent
    if wallet.grants is not None:
        for pot in wallet.grants.spendable:
            if (<Pot>pot).models is not None or (<Pot>pot).groups is not None:
                return 0, 0
        end_ms = min(end_ms, wallet.grants.next_end_ms)
    cdef Headroom room = headroom(account, ANY_MODEL, None)
    return max(0, min(room.quota, room.soft_quota, INT64_MAX - wallet.held)), end_ms


def lend(Ledger ledger not None, Node node not None, int64_t number, Account account, int64_t quota, int64_t end_ms):
    """Within what `lendable` gave. Returns what the account has available besides."""
    ledger.arena.reset()
    cdef Shares shares = share_out(account, quota, ANY_MODEL, None, ledger.arena)
    cdef Leased leased = Leased(
        number, account.number, quota, shares.items, shares.count, end_ms, ledger.state.sequence + 1
    )
    cdef FleetChange change = change_of(node.number)
    change.leased = &leased
    emit_change(ledger, &change)
    return headroom(account, ANY_MODEL, None).quota


def refusal_to_hold(Ledger ledger not None, Account account not None, int64_t quota):
    """The encoded BatchResponse that refuses a hold of any model, or None. Then the account that limits it."""
    cdef Headroom room = headroom(account, ANY_MODEL, None)
    cdef Result result
    memset(&result, 0, sizeof(Result))
    if admits(ledger, account, Demand(ANY_MODEL, quota, 0), room, None) and can_hold(ledger, account, quota):
        return None, <object>room.account
    result.status = <Status*>ledger.refusal.status()
    append_to_BatchResponse(&result, ledger.scratch)
    return ledger.scratch.take(), <object>room.account


cpdef int take_back(Ledger ledger, Lease lease, int64_t quota) except -1:
    """Frees part of a lease, or all that is left of it."""
    cdef Share returned = Share(lease.number, min(quota, lease.hold.quota))
    cdef FleetChange change = change_of(lease.node)
    if returned.quota <= 0:
        return 0
    change.returned = &returned
    refresh(ledger, lease.hold.account)
    emit_change(ledger, &change)
    return lapse_freed(ledger, wallet_of(lease.hold.account))


cpdef int end_lease(Ledger ledger, Account account) except -1:
    """At a sidecar: stops admitting on an account. What is free lapses, and the next report hands that back."""
    if account.grants is not None:
        for pot in list(account.grants.pots.values()):
            if not (<Pot>pot).ended:
                end_grant(ledger, account, pot, b"")
    return 0


def take_lease(
    Ledger ledger not None, Account account not None, int64_t number, int64_t quota, int64_t end_ms, int64_t unleased
):
    """At a sidecar: an account has one live lease, so this one replaces any other."""
    cdef LeaseTaken taken = LeaseTaken(number, account.number, quota, end_ms, -account.plain, unleased)
    cdef FleetChange change = change_of(0)
    cdef list older = [] if account.grants is None else list(account.grants.pots.values())
    change.taken = &taken
    emit_change(ledger, &change)
    for pot in older:
        if not (<Pot>pot).ended:
            end_grant(ledger, account, pot, b"")
