"""A wallet's grants. A Pot is one period's credit from one grant, and a Claim is a hold's part of a pot."""

cimport cython
from libc.stdint cimport INT64_MAX

from quotad.codec.memory cimport Buffer, allocate
from quotad.codec.messages cimport encode_Grant
from quotad.ledger.state.rules cimport covers, patterns_from

cdef Buffer scratch = Buffer()


@cython.final
@cython.no_gc
cdef class Pot:
    pass


@cython.final
@cython.no_gc
cdef class Claim:
    pass


def spending_order(Pot pot):
    """An ended pot comes first: only the holds on it can spend it, and what they leave is lost."""
    return not pot.ended, -<int64_t>pot.priority, pot.end_ms, pot.sequence


cdef int64_t usable(Pot pot, Purpose purpose, Claim own) except -1:
    """What a request can take from a pot: its own claim, and what is free."""
    if not (covers(pot.models, purpose.model) or (purpose.loose and purpose.model.size == 0)):
        return 0
    if not (covers(pot.groups, purpose.group) or (purpose.loose and purpose.group.size == 0)):
        return 0
    while own is not None and own.pot is not pot:
        own = own.next
    return (0 if own is None else own.quota) + (0 if pot.ended else pot.remaining - pot.held)


@cython.final
@cython.no_gc
cdef class Grants:
    def __cinit__(self):
        self.pots = {}
        self.spendable = []
        self.next_end_ms = INT64_MAX

    cdef Pot add(self, int64_t sequence, const Grant* grant, int64_t remaining, int64_t end_ms):
        """Call `arrange` afterwards."""
        cdef Pot pot = Pot.__new__(Pot)
        encode_Grant(grant, scratch)
        pot.encoded = scratch.take()
        pot.sequence = sequence
        pot.remaining = remaining
        pot.end_ms = end_ms
        pot.priority = grant.priority
        pot.models = patterns_from(grant.models, grant.models_count)
        pot.groups = patterns_from(grant.groups, grant.groups_count)
        self.pots[sequence] = pot
        self.remaining += remaining
        return pot

    cdef int change(self, Pot pot, int64_t quota) except -1:
        pot.remaining += quota
        self.remaining += quota
        if pot.remaining < pot.held:
            raise RuntimeError(f"grant {pot.sequence} holds more than it has")
        return self.arrange() if pot.remaining == 0 or pot.remaining == quota else 0

    cdef int arrange(self) except -1:
        cdef Pot pot
        cdef list spendable = []
        self.next_end_ms = INT64_MAX
        for pot in list(self.pots.values()):
            if pot.remaining:
                spendable.append(pot)
            if not pot.ended:
                self.next_end_ms = min(self.next_end_ms, pot.end_ms)
            elif not pot.remaining:
                del self.pots[pot.sequence]
        spendable.sort(key=spending_order)
        self.spendable = spendable
        return 0

    cdef Pot spendable_pot(self, int64_t sequence):
        for pot in self.spendable:
            if (<Pot>pot).sequence == sequence:
                return <Pot>pot
        raise RuntimeError(f"grant {sequence} has nothing left")

    cdef int128 free_for(self, Purpose purpose, Claim own) except? -1:
        cdef int128 total = 0
        for pot in self.spendable:
            total += usable(<Pot>pot, purpose, own)
        return total

    cdef Shares share_out(self, int64_t quota, Purpose purpose, Claim own, Arena arena) except *:
        """Takes as much of `quota` as it can from each pot in turn."""
        cdef Shares shares = Shares(<Share*>allocate(arena, len(self.spendable) * sizeof(Share)), 0, 0)
        cdef int64_t taken
        for pot in self.spendable:
            if shares.total == quota:
                break
            taken = min(quota - shares.total, usable(<Pot>pot, purpose, own))
            if taken:
                shares.items[shares.count] = Share(grant=(<Pot>pot).sequence, quota=taken)
                shares.count += 1
                shares.total += taken
        return shares

    def shares_for_debit(self, int64_t quota):
        cdef Arena arena = Arena()
        cdef Purpose anything
        anything.model.size = anything.group.size = 0
        anything.loose = True
        cdef Shares shares = self.share_out(quota, anything, None, arena)
        return [(share.grant, share.quota) for share in shares.items[:shares.count]]
