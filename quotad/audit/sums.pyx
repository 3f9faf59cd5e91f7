"""Adds up the journal for each wallet, sharing no code or state with the ledger, and prices every charge again."""

cimport cython
from libc.stdint cimport int64_t

from quotad.audit.session_sums cimport SessionSums
from quotad.audit.costs cimport CostSums
from quotad.codec.memory cimport Arena, Buffer, Text, text_of, to_str
from quotad.codec.messages cimport (
    AccountCreated,
    Correction,
    FleetChange,
    Origin,
    Receipt,
    Record,
    Refunded,
    Terms,
    Usage,
    decode_Record,
    encode_Recosting,
    next_in_Records,
)
from quotad.codec.refusal cimport Refusal
from quotad.pricing.book cimport Book, Tariff


@cython.final
@cython.no_gc
cdef class WalletSums:
    """Python integers, so that no sum can wrap."""

    cdef readonly object opening, credits, debits, charges, refunds, expired

    def __cinit__(self):
        self.opening = self.credits = self.debits = self.charges = self.refunds = self.expired = 0

    cdef adjust(self, int64_t quota):
        if quota < 0:
            self.debits -= quota
        else:
            self.credits += quota

    @property
    def balance(self):
        return self.opening + self.credits - self.debits - self.charges + self.refunds - self.expired


@cython.final
cdef class Sums:
    cdef readonly list wallets  # For each account, by number less one, the sums of the wallet that it spends from.
    cdef readonly dict holds  # Reservation -> [account number, amount held, amount reserved]. An expired one holds 0.
    cdef readonly dict leases  # The same, by node and lease number.
    cdef dict last_receipts  # Node -> the sequence number there of its last receipt.
    cdef readonly dict price_records  # Version -> sequence number.
    cdef readonly int64_t charge_count
    cdef public CostSums costs
    cdef readonly list recostings  # The sequence number of each, and its encoded Recosting.
    cdef dict corrected  # Receipt -> the price version of its last correction.
    cdef int64_t sequence
    cdef bint from_checkpoint
    cdef object book_at, on_fault
    cdef SessionSums sessions
    cdef Book book
    cdef Arena arena
    cdef Refusal refusal

    def __init__(self, book_at, on_fault):
        self.wallets, self.holds, self.price_records = [], {}, {}
        self.corrected, self.costs, self.recostings = {}, CostSums(book_at), []
        self.leases, self.last_receipts = {}, {}
        self.book_at, self.on_fault = book_at, on_fault
        self.sessions = SessionSums(on_fault)
        self.arena, self.refusal = Arena(), Refusal()

    def start_from(self, checkpoint, dict price_records):
        """Takes a checkpoint's balances and holds on trust, in place of the records before it."""
        cdef WalletSums wallet
        self.sequence, self.price_records = checkpoint.sequence, price_records
        self.from_checkpoint = checkpoint.sequence != 0
        for account in checkpoint.accounts:
            if account.has_wallet:
                wallet = WalletSums()
                wallet.opening = account.balance
            else:
                wallet = self.wallet(account.wallet.number)
            self.wallets.append(wallet)
        for held in checkpoint.reservations.after(0, len(checkpoint.reservations)):
            self.holds[held.key] = [held.account.number, 0 if held.expired else held.quota, held.quota]
        for node in checkpoint.fleet.nodes.values():
            self.last_receipts[node.number] = node.reported
            for lease in node.leases.values():
                self.leases[node.number, lease.number] = [lease.hold.account.number, lease.hold.quota]

    def add(self, bytes block not None):
        """The ledger must have replayed the block first, which shows that what its records name exists."""
        cdef Text item, rest = text_of(block)
        while next_in_Records(&rest, &item):
            self.arena.reset()
            self.sequence += 1
            self.add_record(decode_Record(item, self.arena))

    cdef int add_record(self, const Record* record) except -1:
        cdef WalletSums wallet
        self.sessions.add(record, self.sequence)
        if record.reserved:
            held = record.reserved.hold.quota
            self.holds[self.sequence] = [record.reserved.account, held, held]
            if record.reserved.origin:
                self.add_draws(record.reserved.origin)
        elif record.receipt:
            self.add_receipt(record.receipt, record.time_ms)
        elif record.extended:
            self.holds[record.extended.reservation][1:] = [record.extended.hold.quota] * 2
        elif record.expired and record.expired.shelved:
            del self.holds[record.expired.reservation]
        elif record.revived:
            self.holds[record.revived.reservation] = [record.revived.account, 0, 0]
        elif record.reopened:
            self.holds[record.reopened.reservation][1] = self.holds[record.reopened.reservation][2]
        elif record.expired:
            self.holds[record.expired.reservation][1] = 0
        elif record.released:
            del self.holds[record.released.reservation]
        elif record.forgotten:
            del self.holds[record.forgotten.reservation]
        elif record.account_created:
            self.add_account(record.account_created)
        elif record.adjusted:
            self.wallet(record.adjusted.account).adjust(record.adjusted.quota)
        elif record.grant_issued:
            self.wallet(record.grant_issued.account).adjust(record.grant_issued.grant.quota)
        elif record.lapsed:
            wallet = self.wallet(record.lapsed.account)
            wallet.expired += record.lapsed.quota
            if wallet.expired < 0 and record.lapsed.quota < 0 and not self.from_checkpoint:
                self.on_fault(f"record {self.sequence} brings back credit that never expired")
        elif record.refunded:
            wallet = self.wallet(record.refunded.account)
            wallet.refunds += record.refunded.quota
            wallet.expired += record.refunded.expired_quota
            if record.refunded.correction:
                self.check_correction(record.refunded)
        elif record.fleet:
            self.add_fleet_change(record.fleet)
        elif record.prices_set:
            self.price_records[record.prices_set.version] = self.sequence
        elif record.setting and record.setting.recosting:
            if record.setting.recosting.price_version in self.price_records:
                encoded = Buffer()
                encode_Recosting(record.setting.recosting, encoded)
                self.recostings.append((self.sequence, encoded.take()))
            else:
                self.on_fault(f"record {self.sequence} costs charges again at a price version that does not exist")
        return 0

    cdef int add_fleet_change(self, const FleetChange* change) except -1:
        if change.leased:
            self.leases[change.node, change.leased.number] = [change.leased.account, change.leased.quota]
        elif change.returned:
            self.shrink_lease(change.node, change.returned.grant, change.returned.quota)
        elif change.taken:
            self.wallet(change.taken.account).adjust(change.taken.quota)
            self.wallet(change.taken.account).adjust(change.taken.cleared_debt_quota)
        return 0

    cdef int add_draws(self, const Origin* origin) except -1:
        for draw in origin.draws[:origin.draws_count]:
            self.shrink_lease(origin.node, draw.grant, draw.quota)
        return 0

    cdef int shrink_lease(self, int64_t node, int64_t number, int64_t quota) except -1:
        cdef list lease = self.leases[node, number]
        lease[1] -= quota
        if lease[1] == 0:
            del self.leases[node, number]
        return 0

    cdef WalletSums wallet(self, int64_t account):
        return self.wallets[account - 1]

    cdef int add_account(self, const AccountCreated* created) except -1:
        self.wallets.append(WalletSums() if created.wallet or not created.parent else self.wallet(created.parent))
        self.wallet(len(self.wallets)).adjust(created.opening_quota)
        return 0

    cdef int add_receipt(self, const Receipt* receipt, int64_t time_ms) except -1:
        cdef WalletSums wallet = self.wallet(receipt.account)
        wallet.charges += receipt.quota
        self.charge_count += 1
        if receipt.reservation and self.holds.pop(receipt.reservation)[0] != receipt.account:
            self.on_fault(f"record {self.sequence} charges another account than its reservation's")
        if receipt.origin:
            self.add_draws(receipt.origin)
            if receipt.origin.sequence <= self.last_receipts.get(receipt.origin.node, 0):
                self.on_fault(f"record {self.sequence} repeats a receipt of node {receipt.origin.node:08x}")
            self.last_receipts[receipt.origin.node] = receipt.origin.sequence
        if receipt.channel.size:
            self.costs.add_receipt(receipt, self.sequence, time_ms)
        if receipt.terms != NULL:
            self.check_price(receipt.terms, receipt.usage, time_ms - receipt.age_ms, receipt.quota)
        return 0

    cdef int check_correction(self, const Refunded* refunded) except -1:
        cdef const Correction* correction = refunded.correction
        if correction.terms.price_version <= self.corrected.get(refunded.receipt, 0):
            self.on_fault(f"record {self.sequence} corrects record {refunded.receipt} again, at no later a version")
        self.corrected[refunded.receipt] = correction.terms.price_version
        return self.check_price(correction.terms, correction.usage, correction.priced_ms, correction.quota)

    cdef int check_price(self, const Terms* terms, const Usage* usage, int64_t time_ms, int64_t charged) except -1:
        if self.book is None or self.book.version != terms.price_version:
            self.book = self.book_at(terms.price_version)
        cdef Tariff tariff = self.book.tariff(terms.model, terms.group, terms.ratio)
        cdef int64_t quota = -1
        if tariff is not None:
            quota = tariff.price(usage, time_ms, self.refusal)
        if quota != charged:
            self.on_fault(
                f"record {self.sequence} charged {charged} for {to_str(terms.model)!r}, and price "
                f"version {self.book.version} gives {quota if quota >= 0 else 'no price'}"
            )
        return 0
