"""Finds Charges and expired holds, of which memory has only the way to their records, and forgets them in time."""

from libc.string cimport memset

from quotad.codec.memory cimport contents, same_text, to_bytes
from quotad.codec.messages cimport (
    ChargesForgotten,
    GenerationForgotten,
    GenerationOpened,
    Hold,
    Receipt,
    Record,
    Revived,
    Terms,
    encode_Carried,
)
from quotad.ledger.containers.table cimport Queue, length
from quotad.ledger.ledger cimport blank_record, refused, steady_now
from quotad.ledger.state.generations cimport Generation, HoldGeneration, IdGeneration, home_of
from quotad.ledger.state.reservations cimport Request, carried_by
from quotad.ledger.state.state cimport REQUEST_ID, State
from quotad.pricing.book cimport terms_of

from quotad.refusals import Refused

cdef enum:
    # Generations to a window. Every new id is looked for in each of its kind, and an expired hold seldom is.
    ID_GENERATIONS = 8
    HOLD_GENERATIONS = 24
    LEAST_ID_SLOTS = 1024
    MOST_ID_SLOTS = 8 << 20
    WHOLE_IDS_PER_STEP = 1024
    LEAST_GRACE_MS = 1000


cdef bint find_charge(Ledger ledger, Account account, Text id, Digest digest, FirstCharge* first) except -1:
    """False, with a refusal, if the journal cannot tell."""
    cdef Request whole = ledger.state.find_request(REQUEST_ID, digest) if ledger.state.requests.size else None
    first.sequence = 0
    if whole is not None:
        first[0] = FirstCharge(whole.sequence, whole.fingerprint, whole.quota, whole.left, whole.marks)
    if whole is not None or ledger.state.node:
        return True
    cdef int64_t index, sequence
    cdef const Receipt* receipt
    for generation in ledger.state.id_generations:
        index = home_of(<IdGeneration>generation, digest)
        while True:
            sequence = (<IdGeneration>generation).next_match(digest, &index)
            if sequence == 0:
                break
            try:
                receipt = ledger.read(sequence).receipt
            except Refused as archived:
                return refused(ledger.refusal.adopt(archived))
            if receipt.account == account.number and same_text(receipt.request_id, id):
                first[0] = FirstCharge(
                    sequence, receipt.fingerprint, receipt.quota, receipt.available_quota, receipt.marks
                )
                return True
    return True


cdef inline int64_t id_life_ms(Ledger ledger) noexcept:
    """Longer than the window, for a retry that states its age and is then held up on its way."""
    return ledger.charge_id_ms + max(<int64_t>LEAST_GRACE_MS, ledger.charge_id_ms // 64)


cdef bint could_be_forgotten(Ledger ledger, int64_t age_ms) noexcept:
    """The second test is for a window that was shorter before a restart."""
    return age_ms >= ledger.charge_id_ms or steady_now(ledger) - age_ms <= ledger.state.ids_forgotten_ms


cdef bint is_shelved(State state, int64_t sequence) except -1:
    for generation in state.hold_generations:
        if (<HoldGeneration>generation).expired.has(sequence):
            return True
    return False


cdef Reservation find_shelved(Ledger ledger, int64_t sequence):
    """None if it is not among the expired. Raises Refused if the journal has lost it."""
    if not is_shelved(ledger.state, sequence):
        return None
    cdef const Record* record = ledger.read(sequence)
    cdef Reservation reservation = Reservation.__new__(Reservation)
    reservation.key, reservation.created_ms, reservation.expired = sequence, record.time_ms, True
    reservation.account = ledger.state.numbered(record.reserved.account)
    reservation.tariff = ledger.state.tariff_of(record.reserved.hold.terms)
    reservation.quota = record.reserved.hold.quota
    encode_Carried(record.reserved.hold.carried, ledger.scratch)
    reservation.encoded_carried = ledger.arena.keep(to_bytes(contents(ledger.scratch)))
    ledger.scratch.size = 0
    return reservation


cdef int revive(Ledger ledger, Reservation reservation) except -1:
    """Call it before the record that settles a reservation. Replay cannot read the journal, so it is told."""
    if reservation.slot:
        return 0
    cdef Terms terms = terms_of(reservation.tariff)
    cdef Hold hold
    memset(&hold, 0, sizeof(Hold))
    hold.terms, hold.carried, hold.quota = &terms, carried_by(reservation, ledger.arena), reservation.quota
    cdef Revived revived = Revived(reservation.key, reservation.account.number, reservation.created_ms, &hold)
    cdef Record record = blank_record()
    record.revived = &revived
    return ledger.emit(&record)


cdef int open_generation(Ledger ledger, int64_t id_slots) except -1:
    cdef GenerationOpened opened = GenerationOpened(id_slots)
    cdef Record record = blank_record()
    record.generation_opened = &opened
    return ledger.emit(&record)


cdef int make_room_for_id(Ledger ledger) except -1:
    """A new generation is sized to last its share of the window, at the rate of the one before."""
    if not ledger.state.id_generations:
        return open_generation(ledger, LEAST_ID_SLOTS)
    cdef IdGeneration newest = ledger.state.id_generations[-1]
    cdef int64_t span_ms = max(1, ledger.charge_id_ms // ID_GENERATIONS), age_ms = steady_now(ledger) - newest.opened_ms
    if age_ms < span_ms and newest.has_room(ledger.state.sequence):
        return 0
    cdef double slots = min(1.3 * newest.count * span_ms / max(1, age_ms), 8.0 * newest.capacity, MOST_ID_SLOTS)
    cdef int64_t most_bytes = min(ledger.max_bytes // 32, (ledger.max_bytes - ledger.state.memory.total) // 4)
    return open_generation(ledger, max(<int64_t>LEAST_ID_SLOTS, min(<int64_t>slots, most_bytes // 8)))


cdef int make_room_for_hold(Ledger ledger) except -1:
    cdef list generations = ledger.state.hold_generations
    cdef int64_t span_ms = max(1, ledger.late_commit_ms // HOLD_GENERATIONS)
    if generations and steady_now(ledger) - (<Generation>generations[-1]).opened_ms < span_ms:
        return 0
    return open_generation(ledger, 0)


cdef bint forget_due(Ledger ledger) except -1:
    """A step of it. Returns whether there may be more."""
    return (
        forget_oldest(ledger, ledger.state.id_generations, id_life_ms(ledger))
        or forget_oldest(ledger, ledger.state.hold_generations, ledger.late_commit_ms)
        or forget_whole_ids(ledger)
    )


cdef inline bint forget_oldest(Ledger ledger, list generations, int64_t life_ms) except -1:
    if not generations or steady_now(ledger) - (<Generation>generations[0]).last_ms < life_ms:
        return False
    cdef GenerationForgotten forgotten = GenerationForgotten(of_ids=generations is ledger.state.id_generations)
    cdef Record record = blank_record()
    record.generation_forgotten = &forgotten
    ledger.emit(&record)
    return True


cdef bint forget_whole_ids(Ledger ledger) except -1:
    """In bunches, to keep the journal small."""
    cdef Queue order = ledger.state.charge_order
    cdef int64_t cutoff_ms = steady_now(ledger) - id_life_ms(ledger)
    if length(order) == 0 or (<Request>order.items[order.head]).detail > cutoff_ms - LEAST_GRACE_MS:
        return False
    cdef ChargesForgotten forgotten = ChargesForgotten(count=0)
    while (
        forgotten.count < min(length(order), WHOLE_IDS_PER_STEP)
        and (<Request>order.items[order.head + forgotten.count]).detail <= cutoff_ms
    ):
        forgotten.count += 1
    cdef Record record = blank_record()
    record.charges_forgotten = &forgotten
    ledger.emit(&record)
    return forgotten.count == WHOLE_IDS_PER_STEP


def needs_record(State state not None, int64_t sequence):
    """Whether this state, or one that follows from it, may read a record back for a retry or a late Commit."""
    if state.id_generations and not state.node and sequence > (<Generation>state.id_generations[0]).sequence:
        return True
    if length(state.charge_order) and sequence >= (<Request>state.charge_order.items[state.charge_order.head]).sequence:
        return not state.node
    return state.reservations.find(sequence) is not None or is_shelved(state, sequence)
