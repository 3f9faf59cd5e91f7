"""Starts a new budget with the holds that are open beneath it.

No index leads from an account to its holds, which would cost every hold memory. A scan reads four bytes for each.
"""

cimport cython
from libc.stdint cimport int64_t, uint32_t

from quotad.codec.memory cimport text_of
from quotad.ledger.containers.numbers cimport int128
from quotad.ledger.records.apply_holds cimport count_in_budget
from quotad.ledger.state.budgets cimport Meter
from quotad.ledger.state.directory cimport Kin
from quotad.ledger.state.fleet cimport Lease
from quotad.ledger.state.rules cimport covers
from quotad.ledger.state.slots cimport Slots
from quotad.pricing.book cimport Tariff


@cython.final
cdef class Held:
    cdef int64_t count
    cdef int128 quota


cdef int count_open_holds(State state, Account account) except -1:
    """In each of the account's budgets that the record being applied has set."""
    cdef list new_meters = []
    cdef Meter meter = account.meters
    while meter is not None:
        if meter.sequence == state.sequence:
            new_meters.append(meter)
        meter = meter.next
    if not (new_meters and account.open_reservations):
        return 0
    cdef list leases = state.fleet.leases_under(account)
    cdef dict by_model = held_by_model(state, account, account.open_reservations - len(leases))
    cdef Held held
    for meter in new_meters:
        for lease in leases:
            count_in_budget(meter, (<Lease>lease).hold, 1)
        for model, held in by_model.items():
            meter.current.open_reservations += held.count
            if covers(meter.models, text_of(<bytes>model)):
                meter.current.held += held.quota
    return 0


cdef dict held_by_model(State state, Account top, int64_t sought):
    cdef Slots slots = state.reservations.slots
    cdef const Kin* kin = state.directory.kin
    cdef const uint32_t* accounts = slots.accounts
    cdef uint32_t slot, level, number = top.number
    cdef bint has_children = kin[number].children != 0
    cdef dict by_model = {}
    cdef Held held
    for slot in range(slots.end if sought else 0):
        level = accounts[slot]
        while has_children and level > number:  # An account is older than those beneath it.
            level = kin[level].parent
        if level != number or not state.reservations.is_open(slot):
            continue
        model = (<Tariff>slots.at[slot].tariff).model
        held = by_model.get(model)
        if held is None:
            held = by_model[model] = Held()
        held.count += 1
        held.quota += slots.at[slot].quota
        sought -= 1
        if sought == 0:
            break
    return by_model
