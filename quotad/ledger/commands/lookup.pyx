"""The first half of every gateway call: check its fields, and find and price what they name.

Each function that fails has filled `ledger.refusal`, and returns False, None, NULL or -1.
"""

from quotad.codec.constants cimport MAX_NAME_BYTES
from quotad.codec.memory cimport allocate, literal, same_text, text_of, to_str
from quotad.codec.messages cimport (
    ERROR_REASON_ALREADY_SETTLED,
    ERROR_REASON_INVALID_FIELD,
    ERROR_REASON_REQUEST_CONFLICT,
    ERROR_REASON_RESERVATION_TOO_OLD,
    ERROR_REASON_UNKNOWN_ACCOUNT,
    ERROR_REASON_UNKNOWN_GROUP,
    ERROR_REASON_UNKNOWN_MODEL,
    ERROR_REASON_UNKNOWN_RESERVATION,
    MARK_TRUNCATED,
    Record,
)
from quotad.codec.refusal cimport shortened
from quotad.codec.wire cimport sort_map
from quotad.ledger.commands.remembering cimport find_shelved
from quotad.ledger.commands.shares cimport may_grow_for_good
from quotad.ledger.commands.deriving cimport derive_outdated
from quotad.ledger.ledger cimport refused
from quotad.ledger.state.accounts cimport group_of, is_within, name_of, tariff_for
from quotad.ledger.state.ids cimport read_reservation_id
from quotad.ledger.state.memory cimport NEWCOMERS, tenant_within
from quotad.ledger.state.settlements cimport Settlement
from quotad.ledger.state.state cimport tracks_outcomes
from quotad.pricing.book cimport terms_of
from quotad.pricing.providers.reader cimport read_provider_usage

from quotad.ledger.first_use import TEMPLATE_KEY
from quotad.refusals import Refused

cdef enum:
    MAX_TAGS = 32
    MAX_TTL_SECONDS = 7 * 24 * 3600

cdef bytes NAME_TOO_LONG = b"{field} is longer than %d bytes" % MAX_NAME_BYTES


cdef bint check_name(Ledger ledger, const char* field, Text name, bint required) except -1:
    if name.size > MAX_NAME_BYTES:
        return refused(ledger.refusal.start(ERROR_REASON_INVALID_FIELD, NAME_TOO_LONG).text(literal(field)))
    if required and name.size == 0:
        return refused(ledger.refusal.start(ERROR_REASON_INVALID_FIELD, "{field} is required").text(literal(field)))
    return True


cdef bint check_tags(Ledger ledger, const StringEntry* tags, size_t count) except -1:
    if count > MAX_TAGS:
        return refused(
            ledger.refusal.start(ERROR_REASON_INVALID_FIELD, "there are {count} tags, and 32 at most").number(count)
        )
    for tag in tags[:count]:
        if not (check_name(ledger, "tags.key", tag.key, True) and check_name(ledger, "tags.value", tag.value, False)):
            return False
    return True


cdef Text cut(Text text, uint32_t* marks) except *:
    if text.size > MAX_NAME_BYTES:
        marks[0] |= MARK_TRUNCATED
    return shortened(text, MAX_NAME_BYTES)


cdef int cut_tags(Ledger ledger, StringEntry** tags, size_t* count, uint32_t* marks) except -1:
    """Served usage is never refused for its tags. They come sorted, so every retry keeps the same ones."""
    if count[0] == 0:
        return 0
    cdef StringEntry* kept = <StringEntry*>allocate(ledger.arena, min(count[0], <size_t>MAX_TAGS) * sizeof(StringEntry))
    cdef size_t kept_count = 0
    for tag in tags[0][:count[0]]:
        if kept_count == MAX_TAGS:
            break
        if tag.key.size:
            kept[kept_count] = StringEntry(cut(tag.key, marks), cut(tag.value, marks))
            kept_count += 1
    if kept_count < count[0]:
        marks[0] |= MARK_TRUNCATED
    tags[0], count[0] = kept, kept_count
    if marks[0] & MARK_TRUNCATED:
        sort_map(<void**>tags, count, sizeof(StringEntry), ledger.arena)
    return 0


cdef int64_t read_ttl_ms(Ledger ledger, const Duration* ttl) except -2:
    """0 if there is none."""
    if ttl == NULL:
        return 0
    if ttl.seconds < 0 or not 0 <= ttl.nanos < 1_000_000_000 or ttl.seconds > MAX_TTL_SECONDS - (ttl.nanos > 0):
        ledger.refusal.start(ERROR_REASON_INVALID_FIELD, "{field} must be from 0 to 7 days").text(literal("ttl"))
        return -1
    return ttl.seconds * 1000 + (ttl.nanos + 999_999) // 1_000_000


cdef Usage* read_usage(Ledger ledger, Usage* usage, const ProviderUsage* provided, uint32_t* marks) except? NULL:
    if provided != NULL:
        try:
            usage = read_provider_usage(provided, ledger.arena, marks)
        except Refused as refusal:
            ledger.refusal.adopt(refusal)
    elif usage == NULL:
        ledger.refusal.start(ERROR_REASON_INVALID_FIELD, "{field} or provider_usage is required").text(literal("usage"))
    return usage


cdef Account find_account(Ledger ledger, Text name):
    if not check_name(ledger, "account", name, True):
        return None
    cdef Account account = ledger.state.named(name)
    if account is not None and is_within(account, ledger.scope):
        return account
    ledger.refusal.start(ERROR_REASON_UNKNOWN_ACCOUNT, "unknown account {account}").text(name)
    return None


cdef Account find_or_create_account(Ledger ledger, Text name, Text model, Text group, const Usage* usage):
    """Where the operator has set a template, a name's first use creates it, unless the usage cannot be priced."""
    cdef Account account = find_account(ledger, name)
    if (
        account is not None
        or ledger.refusal.reason != ERROR_REASON_UNKNOWN_ACCOUNT
        or TEMPLATE_KEY not in ledger.state.settings
        or ledger.state.named(name) is not None
        or not ledger.first_use.covers(ledger, to_str(name))
    ):
        return account
    cdef Priced priced
    if model.size and price(ledger, ledger.state.book, None, model, group, usage, ledger.now_ms, &priced) is None:
        return None
    if not may_grow_for_good(ledger, NEWCOMERS if ledger.scope is None else tenant_within(ledger.scope, None)):
        return None
    try:
        return ledger.first_use.create(ledger, to_str(name))
    except Refused as refusal:
        ledger.refusal.adopt(refusal)
        return None


cdef Reservation find_reservation(Ledger ledger, Text id, int64_t* sequence):
    """An unsettled reservation. With None, `sequence` is 0 unless the id is one that the caller may settle again."""
    sequence[0] = read_reservation_id(ledger.state, id)
    cdef Reservation reservation = ledger.state.reservations.find(sequence[0])
    if reservation is None and sequence[0]:
        try:
            reservation = find_shelved(ledger, sequence[0])
        except Refused as archived:
            ledger.refusal.adopt(archived)
            return None
    if reservation is not None and is_within(reservation.account, ledger.scope):
        return reservation
    cdef const Settlement* settlement = ledger.state.settlements.find(sequence[0])
    if reservation is not None or not was_within_scope(ledger, sequence[0], settlement):
        sequence[0] = 0
    if sequence[0] == 0:
        ledger.refusal.start(ERROR_REASON_UNKNOWN_RESERVATION, "unknown reservation {reservation_id}").text(id)
    else:
        refuse_settled(ledger, id, sequence[0], settlement)
    return None


cdef bint refuse_settled(Ledger ledger, Text id, int64_t sequence, const Settlement* settlement) except -1:
    cdef const char* outcome = "unknown"
    if settlement != NULL and settlement.receipt:
        outcome = "committed"
    elif settlement != NULL or ledger.state.released.has(sequence):
        outcome = "released"
    elif sequence <= ledger.state.forgotten_through:
        ledger.refusal.start(
            ERROR_REASON_RESERVATION_TOO_OLD, "reservation {reservation_id} is too old to tell whether it was settled"
        ).text(id)
        return False
    elif tracks_outcomes(ledger.state) and sequence > ledger.state.outcomes_after:
        outcome = "committed"
    ledger.refusal.start(
        ERROR_REASON_ALREADY_SETTLED, "reservation {reservation_id} is already settled (outcome: {outcome})"
    ).text(id).word(literal(outcome))
    return False


cdef bint was_within_scope(Ledger ledger, int64_t sequence, const Settlement* settlement) except -1:
    """Whether the caller may know of a past reservation. Only the journal remembers whose an old one was."""
    if ledger.scope is None or sequence == 0:
        return True
    if settlement != NULL:
        return is_within(ledger.state.numbered(settlement.account), ledger.scope)
    cdef const Record* record
    try:
        record = ledger.read(sequence)
    except Refused:  # It has been archived.
        return True
    return record.reserved != NULL and is_within(ledger.state.numbered(record.reserved.account), ledger.scope)


cdef Tariff price(
    Ledger ledger,
    Book book,
    Account account,
    Text model,
    Text group,
    const Usage* usage,
    int64_t time_ms,
    Priced* priced,
):
    if not (check_name(ledger, "model", model, True) and check_name(ledger, "group", group, False)):
        return None
    derive_outdated(ledger, account)
    if group.size == 0:
        group = group_of(account)
    cdef Tariff tariff = tariff_for(account, book, model, group)
    if tariff is not None:
        return price_at(ledger, tariff, usage, time_ms, priced)
    if book.has_group(group):
        ledger.refusal.start(ERROR_REASON_UNKNOWN_MODEL, "unknown model {model}").text(model)
    else:
        ledger.refusal.start(ERROR_REASON_UNKNOWN_GROUP, "unknown group {group}").text(group)
    return None


cdef Tariff price_pinned(
    Ledger ledger, Reservation reservation, Text model, Text group, const Usage* usage, Priced* priced
):
    """At the reservation's price version and time or, failing that, at the current version."""
    cdef Tariff tariff, pinned = reservation.tariff
    if model.size == 0:
        model = text_of(pinned.model)
    if group.size == 0:
        group = text_of(pinned.group)
    if same_text(model, text_of(pinned.model)) and same_text(group, text_of(pinned.group)):
        tariff = price_at(ledger, pinned, usage, reservation.created_ms, priced)
    else:
        tariff = price(ledger, pinned.book, reservation.account, model, group, usage, reservation.created_ms, priced)
    if tariff is not None or pinned.book is ledger.state.book:
        return tariff
    return price(ledger, ledger.state.book, reservation.account, model, group, usage, reservation.created_ms, priced)


cdef Tariff price_at(Ledger ledger, Tariff tariff, const Usage* usage, int64_t time_ms, Priced* priced):
    """`priced.terms` borrows from the tariff that is returned."""
    priced.quota = tariff.price(usage, time_ms, ledger.refusal)
    priced.terms = terms_of(tariff)
    return None if priced.quota < 0 else tariff


cdef bint refuse_conflict(Ledger ledger, Account account, Text request_id) except -1:
    return refused(
        ledger.refusal.start(
            ERROR_REASON_REQUEST_CONFLICT, "request id {request_id} was used on account {account} with other content"
        )
        .text(request_id)
        .text(name_of(account))
    )
