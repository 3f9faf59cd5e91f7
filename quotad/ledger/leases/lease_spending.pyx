"""Moves money out of leases, at the authority: into a sidecar's receipts, or into the holds of a retired one."""

from libc.stdint cimport INT64_MAX, int64_t
from libc.string cimport memset

from quotad.codec.memory cimport text_of
from quotad.codec.messages cimport FleetChange, Hold, NodeHold, PricesSet, Record, Reserved, Share, decode_NodeHold
from quotad.codec.wire cimport add_item
from quotad.ledger.commands.expiry cimport expire
from quotad.ledger.commands.grant_life cimport pay
from quotad.ledger.commands.upkeep cimport refresh
from quotad.ledger.containers.numbers cimport fits, int128
from quotad.ledger.leases.lend cimport change_of, emit_change
from quotad.ledger.ledger cimport blank_record
from quotad.ledger.state.accounts cimport Account, wallet_of
from quotad.ledger.state.fleet cimport Lease
from quotad.ledger.state.funds cimport share_out
from quotad.ledger.state.grants cimport Claim, Occasion
from quotad.pricing.book cimport Book

cdef Arena hold_arena = Arena()


cdef int add_share(Share** shares, size_t* count, int64_t grant, int64_t quota, Arena arena) except -1:
    (<Share*>add_item(<void**>shares, count, sizeof(Share), arena))[0] = Share(grant, quota)
    return 0


cdef Shares draw(Node node, Account account, Shares wanted, Origin* origin, Arena arena) except *:
    """Fills in what the node's leases pay of `wanted.total`, and returns the grants behind them."""
    cdef Shares shares = Shares(NULL, 0, 0)
    cdef Lease lease
    cdef Claim claim
    cdef int64_t part, quota = wanted.total
    for share in wanted.items[:wanted.count]:
        lease = node.leases.get(share.grant)
        if lease is None or lease.hold.account is not account or is_drawn(origin, lease.number):
            continue
        part = min(share.quota, lease.hold.quota, quota)
        if part <= 0:
            continue
        add_share(&origin.draws, &origin.draws_count, lease.number, part, arena)
        origin.counted_at = origin.counted_at or lease.hold.key
        quota -= part
        claim = lease.hold.claims
        while claim is not None and part > 0:
            add_share(&shares.items, &shares.count, claim.pot.sequence, min(claim.quota, part), arena)
            shares.total += min(claim.quota, part)
            part -= claim.quota
            claim = claim.next
    return shares


cdef Shares pay_from_leases(
    Ledger ledger, Node node, const Receipt* receipt, Purpose purpose, Origin* origin, Arena arena
) except *:
    """The grants' shares of a node's receipt. Where its lease was of plain credit, a grant may still pay."""
    cdef Account account = ledger.state.numbered(receipt.account)
    cdef Shares leased = draw(node, account, Shares(receipt.shares, receipt.shares_count, receipt.quota), origin, arena)
    cdef Occasion occasion = Occasion(INT64_MAX, origin.time_ms - receipt.age_ms)
    cdef int64_t rest = receipt.quota - leased.total
    return joined(leased, pay(ledger, wallet_of(account), rest, purpose, None, occasion, arena), arena)


cdef bint is_drawn(const Origin* origin, int64_t number) noexcept:
    for drawn in origin.draws[:origin.draws_count]:
        if drawn.grant == number:
            return True
    return False


cdef Shares joined(Shares shares, Shares more, Arena arena) except *:
    """With one share for each grant."""
    for share in more.items[:more.count]:
        add_share(&shares.items, &shares.count, share.grant, share.quota, arena)
    cdef size_t earlier, kept = 0
    for share in shares.items[:shares.count]:
        earlier = 0
        while earlier < kept and shares.items[earlier].grant != share.grant:
            earlier += 1
        if earlier < kept:
            shares.items[earlier].quota += share.quota
        else:
            shares.items[kept] = share
            kept += 1
    shares.count = kept
    return shares


def adopt_holds(Ledger ledger not None, Node node not None):
    """Makes a retired node's reported reservations the authority's own, on the money that its leases held for them."""
    cdef Book book = ledger.state.book
    cdef PricesSet old
    cdef FleetChange change = change_of(node.number)
    cdef NodeHold* noted
    for encoded in list(node.holds.values()):
        hold_arena.reset()
        noted = decode_NodeHold(text_of(encoded), hold_arena)
        if noted.hold.terms.price_version != book.version:
            if (pinned := ledger.book_at(noted.hold.terms.price_version)) is None:
                continue
            book = pinned
            old = PricesSet(book.version, text_of(book.document))
            change.book = &old
            emit_change(ledger, &change)
        if book.tariff(noted.hold.terms.model, noted.hold.terms.group, noted.hold.terms.ratio) is not None:
            adopt(ledger, node, noted)


cdef int adopt(Ledger ledger, Node node, NodeHold* noted) except -1:
    cdef Account account = ledger.state.numbered(noted.account)
    cdef Hold* hold = noted.hold
    hold.carried.session = NULL  # Only the authority makes holds in sessions.
    if not fits(<int128>wallet_of(account).held + hold.quota):
        return 0
    cdef Origin origin = Origin(node.number, 0, noted.sequence, 0, noted.time_ms, NULL, 0, 0)
    cdef Shares shares = Shares(NULL, 0, 0)
    refresh(ledger, account)
    hold.ttl_ms = max(0, noted.time_ms + hold.ttl_ms - ledger.now_ms)
    if hold.ttl_ms:
        shares = draw(node, account, Shares(hold.shares, hold.shares_count, hold.quota), &origin, hold_arena)
        purpose = Purpose(hold.terms.model, hold.terms.group, False)
        shares = joined(shares, share_out(account, hold.quota - shares.total, purpose, None, hold_arena), hold_arena)
    hold.shares, hold.shares_count = shares.items, shares.count
    cdef Reserved reserved
    memset(&reserved, 0, sizeof(Reserved))
    reserved.account, reserved.hold, reserved.origin = account.number, hold, &origin
    cdef Record record = blank_record()
    record.reserved = &reserved
    ledger.emit(&record)
    if hold.ttl_ms == 0:
        expire(ledger, ledger.state.reservations.find(ledger.state.sequence), b"")
    return 0
