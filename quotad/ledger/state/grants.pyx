"""A wallet's grants. A Pot is one period's credit from one grant, and a Claim is a hold's part of a pot."""

cimport cython
from libc.stdint cimport INT64_MAX

from quotad.codec.memory cimport Buffer, allocate
from quotad.codec.messages cimport encode_Grant
from quotad.ledger.containers.numbers cimport clamped
from quotad.ledger.state.rules cimport covers, patterns_from, size_of_patterns

cdef enum:
    GRANTS_BYTES = 400
    POT_BYTES = 200
    SHELVED_BYTES = 80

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
    """An ended pot comes first: only requests from before its end can spend it, and what they leave is lost."""
    return not pot.ended, -<int64_t>pot.priority, pot.end_ms, pot.sequence


cdef inline bint applies(Pot pot, Purpose purpose) except -1:
    return (covers(pot.models, purpose.model) or (purpose.loose and purpose.model.size == 0)) and (
        covers(pot.groups, purpose.group) or (purpose.loose and purpose.group.size == 0)
    )


cdef inline int64_t held_by_others(Pot pot, Claim own) except? -1:
    while own is not None and own.pot is not pot:
        own = own.next
    return pot.held - (0 if own is None else own.quota)


cdef int64_t unclaimed(Pot pot, Claim own) except -1:
    """What no other hold has a claim on. Once it has ended, that is no more than the request's own claim."""
    cdef int64_t others = held_by_others(pot, own)
    return max(0, (min(pot.remaining, pot.held) if pot.ended else pot.remaining) - others)


cdef inline int64_t usable(Pot pot, Purpose purpose, Claim own) except -1:
    return unclaimed(pot, own) if applies(pot, purpose) else 0


cdef inline bint was_valid(Pot pot, Occasion occasion, int64_t now_ms) noexcept:
    return pot.kept and pot.sequence < occasion.sequence and occasion.reserved_ms < pot.end_ms <= now_ms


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
        pot.sequence = sequence
        pot.remaining = remaining
        self.set_terms(pot, grant, end_ms)
        self.pots[sequence] = pot
        self.remaining += remaining
        return pot

    cdef int set_terms(self, Pot pot, const Grant* grant, int64_t end_ms) except -1:
        encode_Grant(grant, scratch)
        pot.encoded = scratch.take()
        pot.end_ms = pot.period_ms = end_ms
        pot.priority, pot.rollover = grant.priority, grant.rollover_quota
        cdef Pot other
        for other in self.pots.values():
            if other is not pot and other.encoded == pot.encoded:  # A subscription's periods share their terms.
                pot.encoded, pot.models, pot.groups = other.encoded, other.models, other.groups
                break
        else:
            pot.models = patterns_from(grant.models, grant.models_count)
            pot.groups = patterns_from(grant.groups, grant.groups_count)
        return 0

    cdef int change(self, Pot pot, int64_t quota) except -1:
        pot.remaining += quota
        self.remaining += quota
        if pot.remaining < pot.leased:
            raise RuntimeError(f"grant {pot.sequence} gives more than it has")
        return self.arrange() if pot.remaining == 0 or pot.remaining == quota else 0

    cdef int arrange(self) except -1:
        cdef Pot pot
        cdef list spendable = []
        self.next_end_ms, self.kept_until_ms = INT64_MAX, 0
        for pot in list(self.pots.values()):
            if pot.remaining:
                spendable.append(pot)
            if not pot.ended:
                self.next_end_ms = min(self.next_end_ms, pot.end_ms)
            elif pot.kept:
                self.kept_until_ms = max(self.kept_until_ms, pot.end_ms)
            elif not (pot.remaining or pot.held):
                del self.pots[pot.sequence]
        spendable.sort(key=spending_order)
        self.spendable = spendable
        return 0

    cdef int64_t size(self) except -1:
        cdef Pot pot
        cdef int64_t size = GRANTS_BYTES + POT_BYTES * len(self.pots) + SHELVED_BYTES * len(self.shelved or ())
        for pot in {pot.encoded: pot for pot in self.pots.values()}.values():
            size += len(pot.encoded) + size_of_patterns(pot.models) + size_of_patterns(pot.groups)
        return size

    cdef Pot pot_at(self, int64_t sequence):
        for pot in self.spendable:
            if (<Pot>pot).sequence == sequence:
                return <Pot>pot
        return self.pots[sequence]

    cdef int128 covered(self, Claim own) except? -1:
        """What the grants can pay of the holds but `own`. The rest of those falls on plain credit."""
        cdef int128 total = 0
        for pot in self.spendable:
            total += min((<Pot>pot).remaining, held_by_others(<Pot>pot, own))
        return total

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

    cdef Shares pay_out(
        self, int64_t quota, Purpose purpose, Claim own, Occasion occasion, int64_t now_ms, Arena arena
    ) except *:
        """For a charge. It takes what is unclaimed or has lapsed, and then what other holds have claimed."""
        cdef Pot pot
        cdef list pots = self.spendable
        if occasion.reserved_ms < self.kept_until_ms:
            pots = [pot for pot in self.pots.values() if pot.remaining or was_valid(pot, occasion, now_ms)]
            pots.sort(key=spending_order)
        cdef Shares shares = Shares(<Share*>allocate(arena, len(pots) * sizeof(Share)), 0, 0)
        cdef int64_t* claimed = <int64_t*>allocate(arena, len(pots) * sizeof(int64_t))
        cdef int64_t free, taken
        cdef size_t index, kept = 0
        for pot in pots:
            if shares.total == quota:
                break
            if applies(pot, purpose):
                free = unclaimed(pot, own)
                if not pot.ended or was_valid(pot, occasion, now_ms):
                    claimed[shares.count] = pot.remaining - pot.leased - free
                    free = clamped(<int128>free + pot.lapsed)
                taken = min(quota - shares.total, free)
                shares.items[shares.count] = Share(grant=pot.sequence, quota=taken)
                shares.count += 1
                shares.total += taken
        for index in range(shares.count):
            taken = min(quota - shares.total, claimed[index])
            shares.items[kept] = Share(shares.items[index].grant, shares.items[index].quota + taken)
            shares.total += taken
            kept += shares.items[kept].quota != 0
        shares.count = kept
        return shares

    @property
    def held_within(self):
        """The part of `held` that the grants can still pay."""
        return <int64_t>self.covered(None)

    def shares_for_debit(self, int64_t quota):
        cdef Arena arena = Arena()
        cdef Purpose anything
        anything.model.size = anything.group.size = 0
        anything.loose = True
        cdef Shares shares = self.share_out(quota, anything, None, arena)
        return [(share.grant, share.quota) for share in shares.items[:shares.count]]
