"""Turns journal records into rows of history's tables."""

cimport cython
from libc.stdint cimport INT64_MAX, int64_t, uint8_t, uint32_t
from libc.string cimport memset

from quotad.codec.memory cimport Arena, Buffer, Text, contents, literal, text_of, to_bytes
from quotad.codec.messages cimport (
    MARK_LATE,
    AccountCreated,
    Adjusted,
    FleetChange,
    Origin,
    Receipt,
    Record,
    Refunded,
    Terms,
    Usage,
    decode_Record,
    encode_Money,
    encode_Recosting,
    encode_Started,
    encode_Usage,
    next_in_Records,
)
from quotad.codec.refusal cimport Refusal
from quotad.history.columns cimport Column, Rows
from quotad.pricing.book cimport Book, Tariff
from quotad.pricing.costs cimport Cost, find_cost
from quotad.pricing.token_fields cimport TOKEN_KIND_COUNT, read_tokens, write_tokens

from quotad.history.schema import TABLES
from quotad.pricing.kinds import TOKEN_KINDS, UNCACHED

cdef Text NO_TEXT = literal("")
cdef Terms NO_TERMS
cdef Usage NO_USAGE
memset(&NO_TERMS, 0, sizeof(Terms))
memset(&NO_USAGE, 0, sizeof(Usage))
cdef int[TOKEN_KIND_COUNT] UNCACHED_KIND
UNCACHED_KIND = [TOKEN_KINDS.index(UNCACHED.get(name, name)) for name in TOKEN_KINDS]


@cython.final
cdef class Batch:
    """The rows of consecutive blocks, which are stored together or not at all."""

    cdef readonly dict tables
    cdef readonly dict reported  # (Node, start) -> the last record that it has reported.
    cdef readonly list recostings  # The sequence number of each, and its encoded Recosting.
    cdef public int64_t time_ms
    cdef int64_t sequence
    cdef Rows receipts, movements
    cdef object stored_book
    cdef dict new_books, node_names
    cdef Book book
    cdef Arena arena
    cdef Buffer scratch
    cdef Refusal refusal

    def __init__(self, stored_book, dict node_names not None):
        """`stored_book(version)` gives a Book of an earlier batch. `node_names` is by number, in UTF-8."""
        self.node_names, self.reported, self.recostings = node_names, {}, []
        self.tables = {name: Rows(columns) for name, columns in TABLES.items() if name != "progress"}
        self.receipts, self.movements = self.tables["receipts"], self.tables["movements"]
        self.stored_book, self.new_books = stored_book, {}
        self.arena, self.scratch, self.refusal = Arena(), Buffer(), Refusal()

    def add(self, bytes records not None, int64_t first, int64_t accounts_before):
        """`accounts_before` is how many accounts earlier batches had."""
        cdef Text item, rest = text_of(records)
        cdef Record* record
        self.sequence = first
        while next_in_Records(&rest, &item):
            self.arena.reset()
            record = decode_Record(item, self.arena)
            self.time_ms = record.time_ms
            if record.receipt:
                self.add_receipt(record.receipt)
            elif record.account_created:
                self.add_account(record, accounts_before + len(self.tables["accounts"]) + 1)
            elif not record.reserved:
                self.add_other(record)
            elif record.reserved.origin:
                origin = record.reserved.origin
                (<Rows>self.tables["adoptions"]).number(self.sequence).number(origin.node).number(origin.sequence)
                self.recover(origin.node, origin.sequence)
            self.sequence += 1

    cdef int add_receipt(self, Receipt* receipt) except -1:
        cdef const Terms* terms = receipt.terms if receipt.terms else &NO_TERMS
        cdef Rows row = self.receipts
        row.number(self.sequence).number(self.time_ms).number(receipt.account).number(receipt.quota)
        row.number(receipt.reservation).number(receipt.reserved_quota).number(receipt.age_ms).number(receipt.marks)
        row.number(hash_of(receipt.request_id)).text(receipt.request_id).text(receipt.label)
        self.add_origin(receipt.origin)
        row.number(terms.price_version).text(terms.model).text(terms.group).text(terms.ratio)
        self.add_usage(receipt.usage if receipt.usage else &NO_USAGE)
        cdef Column keys = row.next_column(), values = row.next_column()
        for tag in receipt.tags[:receipt.tags_count]:
            keys.items.add_text(tag.key)
            values.items.add_text(tag.value)
        keys.end_list()
        values.end_list()
        cdef Cost cost
        cdef int64_t cost_version = self.cost_of(receipt, &cost)
        row.number(self.cache_saving(receipt)).text(receipt.session).text(receipt.channel)
        row.number(cost_version).number(cost.quota).number(cost.picos)
        if receipt.reservation and (receipt.marks & MARK_LATE or receipt.origin != NULL):
            self.recover(0, receipt.reservation)
        return 0

    cdef int add_expiry(
        self, int64_t node, int64_t reservation, int64_t account, int64_t quota, int64_t time_ms
    ) except -1:
        cdef Rows row = self.tables["expiries"]
        row.number(self.sequence).number(time_ms).number(account).number(quota).number(node).number(reservation)
        row.text(text_of(self.node_names[node]) if node else NO_TEXT)
        return 0

    cdef int recover(self, int64_t node, int64_t reservation) except -1:
        (<Rows>self.tables["recoveries"]).number(self.sequence).number(node).number(reservation)
        return 0

    cdef int add_origin(self, const Origin* origin) except -1:
        if origin == NULL:
            self.receipts.text(NO_TEXT).number(0).number(0).number(0).number(0)
        else:
            self.receipts.text(text_of(self.node_names[origin.node])).number(origin.node)
            self.receipts.number(<int64_t>origin.start).number(origin.sequence).number(origin.reservation)
        return 0

    cdef int add_fleet_change(self, const FleetChange* change) except -1:
        if change.node_set:
            self.node_names[change.node] = to_bytes(change.node_set.name)
            (<Rows>self.tables["nodes"]).number(change.node).text(change.node_set.name).text(change.node_set.key)
        elif change.reported:
            for ended in change.reported.ended_starts[:change.reported.ended_starts_count]:
                self.reported[change.node, <int64_t>ended.start] = ended.through
            self.reported[change.node, <int64_t>change.reported.start] = change.reported.through
            for expiry in change.reported.expiries[:change.reported.expiries_count]:
                self.add_expiry(change.node, expiry.sequence, expiry.account, expiry.quota, expiry.time_ms)
            for reservation in change.reported.settled[:change.reported.settled_count]:
                self.recover(change.node, reservation)
        return 0

    cdef int add_usage(self, const Usage* usage) except -1:
        cdef int64_t[TOKEN_KIND_COUNT] counts
        cdef int kind
        read_tokens(usage, counts)
        for kind in range(TOKEN_KIND_COUNT):
            self.receipts.number(counts[kind])
            counts[kind] = 0
        cdef Usage other = usage[0]
        write_tokens(&other, counts)
        self.scratch.size = 0
        encode_Usage(&other, self.scratch)
        self.receipts.text(contents(self.scratch))
        return 0

    cdef int64_t cost_of(self, const Receipt* receipt, Cost* cost) except -1:
        """The version that gave it, or 0 if it is unknown."""
        if receipt.channel.size and receipt.terms:
            book, priced_ms = self.book_at(receipt.terms.price_version), self.time_ms - receipt.age_ms
            if find_cost(book, receipt.channel, receipt.terms.model, receipt.usage, priced_ms, cost):
                return book.version
        cost.quota = cost.picos = 0
        return 0

    cdef int64_t cache_saving(self, Receipt* receipt) except? -1:
        """Prices the usage again as if nothing had been cached, which overwrites it."""
        if receipt.terms == NULL or receipt.usage == NULL or not uncache(receipt.usage):
            return 0
        cdef const Terms* terms = receipt.terms
        cdef Tariff tariff = self.book_at(terms.price_version).tariff(terms.model, terms.group, terms.ratio)
        cdef int64_t uncached = -1
        if tariff is not None:
            uncached = tariff.price(receipt.usage, self.time_ms - receipt.age_ms, self.refusal)
        return 0 if uncached < 0 else uncached - receipt.quota

    cpdef Book book_at(self, int64_t version):
        if self.book is None or self.book.version != version:
            self.book = self.new_book(version) if version in self.new_books else self.stored_book(version)
        return self.book

    cdef Book new_book(self, int64_t version):
        if isinstance(self.new_books[version], bytes):
            self.new_books[version] = Book(self.new_books[version], version)
        return self.new_books[version]

    cdef int add_account(self, const Record* record, int64_t number) except -1:
        cdef const AccountCreated* created = record.account_created
        cdef Rows row = self.tables["accounts"]
        row.number(number).number(created.parent).number(created.wallet or not created.parent).number(created.test)
        row.text(created.name)
        return self.move(record, "opening", number, created.opening_quota, NO_TEXT, NO_TEXT)

    cdef int add_other(self, const Record* record) except -1:
        cdef const Refunded* refunded = record.refunded
        if record.adjusted:
            self.add_adjustment(record)
        elif record.grant_issued:
            grant = record.grant_issued.grant
            self.move(record, "grant", record.grant_issued.account, grant.quota, grant.id, grant.reason)
        elif record.expired and record.expired.account:
            self.add_expiry(0, record.expired.reservation, record.expired.account, record.expired.quota, record.time_ms)
        elif record.released and record.released.late:
            self.recover(0, record.released.reservation)
        elif record.reopened:
            self.recover(0, record.reopened.reservation)
        elif record.lapsed:
            self.move(record, "expiry", record.lapsed.account, -record.lapsed.quota, NO_TEXT, NO_TEXT)
        elif refunded:
            self.start_movement(
                record, b"correction" if refunded.correction else b"refund", refunded.account, refunded.quota
            ).text(refunded.id).text(refunded.reason).number(refunded.receipt).number(
                refunded.correction.terms.price_version if refunded.correction else 0
            ).text(NO_TEXT)
            self.move(record, "expiry", refunded.account, -refunded.expired_quota, refunded.id, NO_TEXT)
        elif record.fleet:
            self.add_fleet_change(record.fleet)
        elif record.prices_set:
            (<Rows>self.tables["books"]).number(record.prices_set.version).text(record.prices_set.document)
            self.new_books[record.prices_set.version] = to_bytes(record.prices_set.document)
        elif record.setting and record.setting.recosting:
            self.scratch.size = 0
            encode_Recosting(record.setting.recosting, self.scratch)
            self.recostings.append((self.sequence, self.scratch.take()))
        elif record.started:
            self.scratch.size = 0
            encode_Started(record.started, self.scratch)
            (<Rows>self.tables["starts"]).number(self.sequence).text(contents(self.scratch))
        return 0

    cdef int add_adjustment(self, const Record* record) except -1:
        cdef const Adjusted* adjusted = record.adjusted
        if adjusted.quota == 0:
            return 0
        self.scratch.size = 0
        if adjusted.paid:
            encode_Money(adjusted.paid, self.scratch)
        self.start_movement(record, b"debit" if adjusted.quota < 0 else b"credit", adjusted.account, adjusted.quota)
        self.movements.text(adjusted.id).text(adjusted.reason).number(0).number(0).text(contents(self.scratch))
        return 0

    cdef int move(
        self, const Record* record, const char* kind, int64_t account, int64_t quota, Text id, Text reason
    ) except -1:
        if quota:
            self.start_movement(record, kind, account, quota).text(id).text(reason).number(0).number(0).text(NO_TEXT)
        return 0

    cdef Rows start_movement(self, const Record* record, const char* kind, int64_t account, int64_t quota):
        self.movements.number(self.sequence).number(self.time_ms).number(account).number(quota)
        return self.movements.text(literal(kind))


cdef bint uncache(Usage* usage) noexcept:
    """Counts every cached token as plain input. False if there was none."""
    cdef int64_t[TOKEN_KIND_COUNT] counts
    cdef bint cached = False
    cdef int kind
    read_tokens(usage, counts)
    for kind in range(TOKEN_KIND_COUNT):
        if UNCACHED_KIND[kind] != kind:
            cached |= shift(&counts[kind], &counts[UNCACHED_KIND[kind]])
    write_tokens(usage, counts)
    for other in usage.other_models[:usage.other_models_count]:
        cached |= other.usage != NULL and uncache(other.usage)
    return cached


cdef inline bint shift(int64_t* source, int64_t* target) noexcept:
    cdef int64_t count = min(source[0], INT64_MAX - target[0])
    source[0] -= count
    target[0] += count
    return count != 0


cdef inline uint32_t hash_of(Text id) noexcept:
    """FNV-1a. It only narrows a search, so a collision costs a little time."""
    cdef uint32_t state = 2166136261U
    cdef size_t index
    for index in range(id.size):
        state = (state ^ <uint8_t>id.data[index]) * 16777619U
    return state


def request_hash(str id):
    cdef bytes encoded = id.encode()
    return hash_of(text_of(encoded))
