"""A report is a run of a sidecar's own journal records. The authority turns it into records of its own.

Each receipt is booked against the leases that paid for it. A reservation is noted only if it outlasts the report, so
that the authority can settle it once the node is retired. A lapse at the node hands money back.
"""

cimport cython
from libc.stdint cimport int64_t, uint64_t

from quotad.codec.memory cimport Arena, Buffer, Text, allocate, append, literal, text_at, text_of
from quotad.codec.messages cimport (
    EndedStart,
    FleetChange,
    Hold,
    NodeAccount,
    NodeExpiry,
    NodeHold,
    Number,
    Origin,
    Receipt,
    Record,
    Reported,
    ReportLink,
    ReportMark,
    append_to_Records,
    decode_NodeHold,
    decode_Record,
    next_in_Records,
)
from quotad.codec.wire cimport add_item
from quotad.ledger.commands.alerts cimport alert_on_budgets, alert_on_fall
from quotad.ledger.commands.grant_life cimport lapse_freed, pay
from quotad.ledger.commands.losses cimport alert_on_loss
from quotad.ledger.commands.marks cimport report_marks
from quotad.ledger.commands.upkeep cimport refresh
from quotad.ledger.containers.numbers cimport counted
from quotad.ledger.leases.lease_spending cimport pay_from_leases
from quotad.ledger.leases.lend cimport change_of, emit_change, take_back
from quotad.ledger.ledger cimport Ledger, blank_record
from quotad.ledger.state.accounts cimport Account, balance_of, wallet_of
from quotad.ledger.state.fleet cimport Node
from quotad.ledger.state.funds cimport can_lose
from quotad.ledger.state.grants cimport Occasion, Purpose, Shares
from quotad.ledger.state.reservations cimport Reservation
from quotad.pricing.book cimport Book, Tariff

from quotad.refusals import Refused

cdef enum:
    # Only a price book is this long.
    LONG_RECORD_BYTES = 16 << 10

cdef Arena arena = Arena()  # For one record.
cdef Arena report_arena = Arena()
cdef Buffer sliced = Buffer()


def slice_of(bytes block not None, int64_t skipped, size_t most_bytes):
    """The records of a block after the first `skipped`, up to about `most_bytes`, and how many they are."""
    cdef Text item, rest = text_of(block)
    cdef const char* start = rest.data
    cdef Record blank = blank_record()
    cdef int64_t count = -skipped
    sliced.size = 0
    while sliced.size < most_bytes and next_in_Records(&rest, &item):
        count += 1
        if count > 0 and item.size > LONG_RECORD_BYTES and is_price_book(item):
            append_to_Records(&blank, sliced)
        elif count > 0:
            append(sliced, text_at(start, item.data + item.size - start))
        start = item.data + item.size
    return sliced.take(), count


cdef bint is_price_book(Text record) except -1:
    arena.reset()
    return decode_Record(record, arena).prices_set != NULL


# A reservation that the report has opened or changed. Its hold is decoded again only if it stays open.
cdef struct Opened:
    Text record  # Its last Reserved or Extended record. Empty if it is not open.
    int64_t account
    int64_t time_ms


@cython.final
cdef class Booking:
    cdef Ledger ledger
    cdef Node node
    cdef Reported reported
    cdef int64_t first  # The node's sequence number for the report's first record.
    cdef Opened* opened  # By sequence number less `first`.
    cdef dict extended  # The latest Extended record, by the sequence number of a hold from an earlier report.
    cdef set closed, expired
    cdef list returns
    cdef bint has_receipts
    cdef Book book

    cdef int add(self, Text item) except -1:
        arena.reset()
        cdef Record* record = decode_Record(item, arena)
        cdef int64_t sequence = self.reported.through + 1
        if record.reserved:
            check(is_whole(record.reserved.hold), sequence)
            self.opened[sequence - self.first] = Opened(item, self.account_for(record.reserved.account), record.time_ms)
        elif record.receipt:
            self.add_receipt(record.receipt, sequence, record.time_ms)
        elif record.released:
            self.settle(record.released.reservation)
        elif record.forgotten:
            self.close(record.forgotten.reservation)
        elif record.expired:
            self.note_expiry(record.expired.reservation, record.time_ms)
        elif record.extended:
            check(is_whole(record.extended.hold), sequence)
            self.extend(record.extended.reservation, item)
        elif record.lapsed:
            self.returns.append((record.lapsed.grant, record.lapsed.quota))
        elif record.account_created:
            self.add_account(record.account_created.name)
        elif record.started:
            self.begin_start(record.started.nonce)
        self.reported.through = sequence
        return 0

    cdef int begin_start(self, uint64_t nonce) except -1:
        """A reservation's id names its start, so history needs to know where each one ends."""
        cdef void* ended
        if self.reported.through >= self.first:
            ended = add_item(
                <void**>&self.reported.ended_starts, &self.reported.ended_starts_count, sizeof(EndedStart), report_arena
            )
            (<EndedStart*>ended)[0] = EndedStart(self.reported.start, self.reported.through)
        self.reported.start = nonce
        return 0

    cdef int add_account(self, Text name) except -1:
        cdef Account account = self.ledger.state.named(name)
        cdef void* added = add_item(
            <void**>&self.reported.accounts, &self.reported.accounts_count, sizeof(NodeAccount), report_arena
        )
        if account is None:
            (<NodeAccount*>added).lost_name = name
        else:
            (<NodeAccount*>added).number = account.number
        return 0

    cdef int64_t account_for(self, int64_t number) except -1:
        """The authority's number for one of the node's accounts. 0 if a restore has lost it."""
        cdef int64_t known = len(self.node.accounts)
        check(0 < number <= known + <int64_t>self.reported.accounts_count, self.reported.through + 1)
        if number > known:
            return self.reported.accounts[number - known - 1].number
        mapped = self.node.accounts[number - 1]
        if type(mapped) is not bytes:
            return mapped
        cdef Account account = self.ledger.state.named(text_of(mapped))
        return 0 if account is None else account.number

    cdef int extend(self, int64_t reservation, Text item) except -1:
        if self.first <= reservation <= self.reported.through:
            if self.opened[reservation - self.first].record.size:
                self.opened[reservation - self.first].record = item
        elif reservation in self.node.holds:
            self.extended[reservation] = item.data[:item.size]
        return 0

    cdef int note_expiry(self, int64_t reservation, int64_t time_ms) except -1:
        cdef const NodeHold* before
        cdef const Record* record
        cdef NodeExpiry expiry = NodeExpiry(sequence=reservation, account=0, quota=0, time_ms=time_ms)
        cdef Text latest = text_at(NULL, 0)
        if self.first <= reservation <= self.reported.through:
            latest = self.opened[reservation - self.first].record
            expiry.account = self.opened[reservation - self.first].account if latest.size else 0
        elif reservation in self.node.holds:
            before = decode_NodeHold(text_of(self.node.holds[reservation]), arena)
            expiry.account, expiry.quota = before.account, before.hold.quota
            latest = text_of(self.extended.get(reservation, b""))
        if expiry.account == 0 or reservation in self.node.adopted:
            return 0
        check(0 <= time_ms < 1LL << 47, self.reported.through + 1)
        if latest.size:
            record = decode_Record(latest, arena)
            expiry.quota = (record.reserved.hold if record.reserved else record.extended.hold).quota
        (<NodeExpiry*>add_item(
            <void**>&self.reported.expiries, &self.reported.expiries_count, sizeof(NodeExpiry), report_arena
        ))[0] = expiry
        self.expired.add(reservation)
        return 0

    cdef int settle(self, int64_t reservation) except -1:
        """History is told of each that it may have seen expire."""
        if (self.expired and reservation in self.expired) or (
            reservation < self.first and reservation in self.node.holds
        ):
            (<int64_t*>add_item(
                <void**>&self.reported.settled, &self.reported.settled_count, sizeof(int64_t), report_arena
            ))[0] = reservation
        return self.close(reservation)

    cdef int close(self, int64_t reservation) except -1:
        if self.first <= reservation <= self.reported.through:
            self.opened[reservation - self.first].record.size = 0
        elif reservation in self.node.holds:
            self.closed.add(reservation)
        return 0

    cdef int add_receipt(self, Receipt* receipt, int64_t sequence, int64_t time_ms) except -1:
        cdef Ledger ledger = self.ledger
        cdef Origin origin = Origin(
            self.node.number, self.reported.start, sequence, receipt.reservation, time_ms, NULL, 0, 0
        )
        check(receipt.quota >= 0 and receipt.terms != NULL and receipt.usage != NULL, sequence)
        check(0 <= time_ms < 1LL << 52 and -(1LL << 52) < receipt.age_ms < 1LL << 52, sequence)
        receipt.account = self.account_for(receipt.account)
        self.settle(origin.reservation)
        cdef Account account = ledger.state.numbered(receipt.account) if receipt.account else None
        if account is None or not can_lose(wallet_of(account), receipt.quota):
            self.reported.unbooked_quota = counted(self.reported.unbooked_quota, receipt.quota)
            return 0
        cdef Reservation adopted = None
        if self.node.adopted and (taken_over := self.node.adopted.get(origin.reservation)):
            if taken_over not in ledger.state.fleet.uncharged:
                return 0  # The same Commit has reached the authority by another way.
            adopted = ledger.state.reservations.find(taken_over)
            check(adopted is None or adopted.account is account, sequence)

        refresh(ledger, account)
        cdef Purpose purpose = Purpose(receipt.terms.model, receipt.terms.group, False)
        cdef Shares shares
        cdef Account wallet = wallet_of(account)
        cdef int64_t before = balance_of(wallet)
        if adopted is None:
            shares = pay_from_leases(ledger, self.node, receipt, purpose, &origin, arena)
        else:
            occasion = Occasion(adopted.key, adopted.created_ms)
            shares = pay(ledger, wallet, receipt.quota, purpose, adopted.claims, occasion, arena)
        if not self.prices_the_same(receipt, time_ms - receipt.age_ms):
            receipt.terms, receipt.label = NULL, literal("priced at a version that the authority has lost")
        receipt.reservation = 0 if adopted is None else adopted.key
        receipt.shares, receipt.shares_count = shares.items, shares.count
        receipt.age_ms += ledger.now_ms - time_ms
        receipt.origin, receipt.tenant, receipt.in_generation = &origin, 0, False
        cdef Record record = blank_record()
        record.receipt = receipt
        ledger.emit(&record)
        self.has_receipts = True
        cdef int64_t counted_at = receipt.reservation or origin.counted_at or ledger.state.sequence
        alert_on_budgets(ledger, account, purpose.model, counted_at, receipt.quota)
        alert_on_fall(ledger, wallet, before - balance_of(wallet))
        report_marks(ledger, receipt)
        if receipt.channel.size:
            alert_on_loss(ledger, receipt)
        return lapse_freed(ledger, wallet)

    cdef bint prices_the_same(self, const Receipt* receipt, int64_t time_ms) except -1:
        if self.book is None or self.book.version != receipt.terms.price_version:
            self.book = self.ledger.book_at(receipt.terms.price_version)
        if self.book is None:
            return False
        cdef Tariff tariff = self.book.tariff(receipt.terms.model, receipt.terms.group, receipt.terms.ratio)
        return tariff is not None and tariff.price(receipt.usage, time_ms, self.ledger.refusal) == receipt.quota

    cdef int note_hold(self, int64_t sequence, Opened opened) except -1:
        cdef const Record* record = decode_Record(opened.record, report_arena)
        cdef Hold* hold = record.reserved.hold if record.reserved else record.extended.hold
        hold.ttl_ms += record.time_ms - opened.time_ms
        cdef void* noted = add_item(
            <void**>&self.reported.holds, &self.reported.holds_count, sizeof(NodeHold), report_arena
        )
        (<NodeHold*>noted)[0] = NodeHold(sequence, opened.account, opened.time_ms, hold)
        return 0

    cdef int finish(self, int64_t first_record) except -1:
        """`first_record` is the authority's first for this report."""
        cdef int64_t sequence
        cdef const NodeHold* before
        cdef void* closed
        for sequence in range(self.first, self.reported.through + 1):
            if self.opened[sequence - self.first].record.size and self.opened[sequence - self.first].account:
                self.note_hold(sequence, self.opened[sequence - self.first])
        for sequence, item in self.extended.items():
            before = decode_NodeHold(text_of(self.node.holds[sequence]), report_arena)
            self.note_hold(sequence, Opened(text_of(item), before.account, before.time_ms))
        for sequence in self.closed:
            closed = add_item(<void**>&self.reported.closed, &self.reported.closed_count, sizeof(Number), report_arena)
            (<Number*>closed).value = sequence

        cdef ReportLink link = ReportLink(first_record, NULL, NULL)
        cdef list marks = self.node.marks
        cdef Py_ssize_t kept = (<object>(self.node.linked_reports + 1)).bit_count() - 1
        if self.has_receipts:
            self.reported.link = &link
            link.previous = mark_at(marks, len(marks) - 1)
            link.skip = mark_at(marks, kept - 1)
        cdef FleetChange change = change_of(self.node.number)
        change.reported = &self.reported
        emit_change(self.ledger, &change)
        for number, quota in self.returns:
            if number in self.node.leases:
                take_back(self.ledger, self.node.leases[number], quota)
        return 0


cdef int check(bint condition, int64_t sequence) except -1:
    if not condition:
        raise Refused("MALFORMED_MESSAGE", f"record {sequence} of the report is not one that a sidecar makes")
    return 0


cdef bint is_whole(const Hold* hold) noexcept:
    return hold != NULL and hold.terms != NULL and hold.carried != NULL and hold.carried.estimate and hold.quota >= 0


cdef ReportMark* mark_at(list marks, Py_ssize_t index) except? NULL:
    if index < 0:
        return NULL
    cdef ReportMark* mark = <ReportMark*>allocate(report_arena, sizeof(ReportMark))
    mark.sequence, mark.through = marks[index]
    return mark


def book_report(Ledger ledger not None, Node node not None, bytes records not None):
    """Takes the records that follow `node.reported`. If one is malformed, those before it stay booked."""
    cdef Text item, rest = text_of(records)
    cdef size_t count = 0
    while next_in_Records(&rest, &item):
        count += 1
    if count == 0:
        return
    report_arena.reset()
    cdef Booking booking = Booking()
    booking.ledger, booking.node, booking.first = ledger, node, node.reported + 1
    booking.reported.through, booking.reported.start = node.reported, node.reported_start
    booking.opened = <Opened*>allocate(report_arena, count * sizeof(Opened))
    booking.extended, booking.closed, booking.expired, booking.returns = {}, set(), set(), []
    cdef int64_t first_record = ledger.state.sequence + 1
    rest = text_of(records)
    try:
        while next_in_Records(&rest, &item):
            booking.add(item)
    finally:
        if booking.reported.through >= booking.first:
            booking.finish(first_record)
