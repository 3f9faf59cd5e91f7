"""How much an account can hold, and where the money would come from. Nothing here changes state.

`own` is the open reservation being extended or committed, if any: what it holds is available to it.
"""

from libc.stdint cimport INT64_MAX

from quotad.ledger.containers.numbers cimport clamped, fits
from quotad.ledger.state.accounts cimport balance_of, wallet_of
from quotad.ledger.state.budgets cimport spending_of
from quotad.ledger.state.grants cimport Claim
from quotad.ledger.state.rules cimport covers


cdef Headroom headroom(Account account, Purpose purpose, Reservation own) except *:
    cdef Account wallet = wallet_of(account)
    cdef Headroom room = Headroom(wallet_room(wallet, purpose, own), <PyObject*>wallet, NULL, INT64_MAX, NULL)
    cdef Meter meter
    cdef int64_t left
    while account is not None:
        meter = account.meters
        while meter is not None:
            if covers(meter.models, purpose.model) and not meter.dormant:
                left = budget_room(meter, own)
                if meter.soft:
                    room.soft_quota = min(room.soft_quota, left)
                elif left < room.quota:
                    room.quota = left
                    room.account = <PyObject*>account
                    room.meter = <PyObject*>meter
            meter = meter.next
        account = account.parent
    return room


cdef int64_t available_to(Account account, Purpose purpose) except? -1:
    """What an answer shows as available. At a sidecar that is more than can be held there."""
    cdef int64_t room = headroom(account, purpose, None).quota
    if account.grants is None or account.grants.unleased == 0:
        return room
    return INT64_MAX if account.grants.unleased == INT64_MAX else clamped(<int128>room + account.grants.unleased)


cdef int64_t wallet_room(Account wallet, Purpose purpose, Reservation own) except? -1:
    if wallet.rules.unlimited:
        return INT64_MAX
    cdef int128 room = <int128>wallet.plain + wallet.rules.credit_line - wallet.held
    cdef Claim claims = None
    if own is not None:
        room += own.quota
        claims = own.claims
    if wallet.grants is not None:
        room += wallet.grants.covered(claims) + wallet.grants.free_for(purpose, claims)
    return clamped(room)


cdef int64_t budget_room(Meter meter, Reservation own) except? -1:
    cdef const Spending* spending = spending_for(meter, own)
    cdef int128 room = <int128>meter.limit - spending.spent - spending.held
    if own is not None and covers(meter.models, text_of(own.tariff.model)):
        room += own.quota
    return clamped(room)


cdef Spending* spending_for(Meter meter, Reservation own) except NULL:
    cdef Spending* spending = &meter.current if own is None else spending_of(meter, own.key)
    if spending == NULL:
        raise RuntimeError(f"budget {meter.name!r} lost the period of an open hold")
    return spending


cdef Shares share_out(Account account, int64_t quota, Purpose purpose, Reservation own, Arena arena) except *:
    cdef Account wallet = wallet_of(account)
    if wallet.grants is None:
        return Shares(NULL, 0, 0)
    return wallet.grants.share_out(quota, purpose, None if own is None else own.claims, arena)


cpdef bint can_gain(Account wallet, int64_t quota) except -1:
    """Whether the wallet's sums would fit in 64 bits, wherever in it the money went."""
    return fits(<int128>balance_of(wallet) + quota - min(wallet.plain, 0))


cpdef bint can_lose(Account wallet, int64_t quota) except -1:
    return fits(<int128>wallet.plain - quota)
