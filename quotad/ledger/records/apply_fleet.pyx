"""Applies the records about sidecars: leases and reports at the authority, and leases taken at a sidecar."""

from libc.stdint cimport INT64_MAX
from libc.string cimport memset

from quotad.codec.memory cimport Arena, text_at, text_of, to_bytes, to_str
from quotad.codec.messages cimport (
    ALERT_KIND_BUDGET_SPENT,
    ALERT_KIND_DEBT,
    Grant,
    Leased,
    LeaseTaken,
    NodeSet,
    Reported,
    SavedNode,
    decode_NodeHold,
    encode_NodeHold,
)
from quotad.ledger.containers.numbers cimport clamped, counted, int128
from quotad.ledger.containers.siphash cimport Digest
from quotad.ledger.records.apply_generations cimport add_id, add_whole_id
from quotad.ledger.records.apply_holds cimport count_hold, count_spent, new_reservation, set_claims, spend
from quotad.ledger.state.accounts cimport Account, wallet_of
from quotad.ledger.state.fleet cimport Lease, Node
from quotad.ledger.state.grants cimport Claim, Grants
from quotad.ledger.state.generations cimport IdGeneration, home_of
from quotad.ledger.state.memory cimport tenant_of
from quotad.ledger.state.reservations cimport Reservation
from quotad.ledger.state.state cimport REQUEST_ID
from quotad.pricing.book cimport Book, Tariff

from heapq import heappush

cdef enum:
    NO_ACCOUNT = 0  # Forwarded ids are kept as Charges' are, under this number.
    NODE_HOLD_BYTES = 140

cdef Arena arena = Arena()
cdef Tariff NO_MODEL = Tariff.__new__(Tariff)
NO_MODEL.model = NO_MODEL.group = b""


cdef int apply_fleet(State state, const FleetChange* change, int64_t time_ms) except -1:
    cdef Digest id
    if change.taken:
        apply_taken(state, change.taken)
    elif change.forwarded:
        id = state.digest(REQUEST_ID, NO_ACCOUNT, change.forwarded.key)
        if change.forwarded.tenant:
            add_id(state, id, change.forwarded.tenant, time_ms - state.timeline.skew_ms)
        else:
            add_whole_id(state, id, 0, time_ms)
    elif change.upstream:
        state.fleet.authority = change.upstream.authority
        state.fleet.last_taken = change.upstream.last_lease
    elif change.book:
        state.fleet.old_book = state.books.setdefault(
            change.book.version, Book(to_bytes(change.book.document), change.book.version)
        )
    elif change.node_set:
        apply_node_set(state, change.node, change.node_set)
    elif change.leased:
        apply_leased(state, state.fleet.nodes[change.node], change.leased)
    elif change.returned:
        shrink(state, state.fleet.nodes[change.node].leases[change.returned.grant], change.returned.quota, False)
    elif change.reported:
        apply_reported(state, state.fleet.nodes[change.node], change.reported)
    elif change.saved:
        load_node(state, state.fleet.nodes[change.node], change.saved)
    else:
        raise RuntimeError(f"record {state.sequence} is of an unknown kind")
    return 0


cdef bint was_forwarded(State state, Text key) except -1:
    """It may rarely say so of another id, which is then only forwarded too."""
    cdef Digest id = state.digest(REQUEST_ID, NO_ACCOUNT, key)
    cdef IdGeneration generation
    cdef int64_t index
    for generation in state.id_generations:
        index = home_of(generation, id)
        if generation.next_match(id, &index):
            return True
    return state.find_request(REQUEST_ID, id) is not None


cdef int apply_taken(State state, const LeaseTaken* record) except -1:
    cdef Account wallet = state.numbered(record.account)
    cdef Grant terms
    memset(&terms, 0, sizeof(Grant))
    if wallet.grants is None:
        wallet.grants = Grants()
    wallet.plain += record.cleared_debt_quota
    wallet.grants.add(record.number, &terms, record.quota, record.end_ms)
    wallet.grants.arrange()
    wallet.grants.unleased = record.unleased_quota
    state.fleet.last_taken = record.number
    heappush(state.grant_ends, (record.end_ms, wallet.number))
    return 0


cdef int note_for_fleet(State state, const Record* record) except -1:
    """Follows every record but a Reserved or Receipt, and marks the accounts whose leases it puts out of date."""
    cdef int64_t number = 0
    cdef Grants grants
    if state.node and record.lapsed:
        grants = state.numbered(record.lapsed.account).grants
        if grants.unleased != INT64_MAX:
            grants.unleased = clamped(<int128>grants.unleased + record.lapsed.quota)
    if not state.fleet.lendings:
        return 0
    if record.rules_set:
        number = record.rules_set.account
    elif record.rules_derived:
        number = record.rules_derived.account
    elif record.grant_issued:
        number = record.grant_issued.account
    elif record.grant_ended:
        number = record.grant_ended.account
    elif record.grant_resumed:
        number = record.grant_resumed.account
    elif record.adjusted and record.adjusted.quota < 0:
        number = record.adjusted.account
    elif record.alert and record.alert.kind in (ALERT_KIND_DEBT, ALERT_KIND_BUDGET_SPENT):
        number = state.named(record.alert.account).number
    if number and number in state.fleet.lendings:
        state.fleet.touched.add(number)
    return 0


cdef int apply_node_set(State state, int64_t number, const NodeSet* record) except -1:
    cdef Node node = state.fleet.nodes.get(number)
    if node is None:
        node = state.fleet.nodes[number] = Node()
        node.number, node.key = number, to_bytes(record.key)
    node.name = to_str(record.name)
    node.draining, node.retired = record.draining, record.retired
    return 0


cdef int apply_leased(State state, Node node, const Leased* record) except -1:
    cdef Lease lease = Lease.__new__(Lease)
    cdef Reservation hold = Reservation.__new__(Reservation)
    hold.key, hold.is_lease = record.sequence, True
    hold.account = state.numbered(record.account)
    hold.tariff = NO_MODEL
    hold.deadline_ms = record.end_ms
    set_claims(hold, record.shares, record.shares_count)
    lease.node, lease.number, lease.hold = node.number, record.number, hold
    node.last_lease = record.number
    state.fleet.add_lease(lease)
    state.fleet.change_lease(lease, record.quota)
    return count_hold(hold, 1)


cdef int shrink(State state, Lease lease, int64_t quota, bint spent) except -1:
    """What is spent comes from the lease's grants first, and what is handed back from them last."""
    cdef Reservation hold = lease.hold
    if not 0 < quota <= hold.quota:
        raise RuntimeError(f"lease {lease.number} has {hold.quota}, and cannot give {quota}")
    count_hold(hold, -1)
    state.fleet.change_lease(lease, -quota)
    cdef int64_t part, left = quota if spent else hold.quota
    cdef Claim claim = hold.claims, last = None
    hold.claims = None
    while claim is not None:
        part = min(claim.quota, left)
        left -= part
        claim.quota = claim.quota - part if spent else part
        if claim.quota:
            if last is None:
                hold.claims = claim
            else:
                last.next = claim
            last = claim
        claim = claim.next
    if last is not None:
        last.next = None
    return count_hold(hold, 1) if hold.quota else 0


cdef int apply_reported_receipt(State state, const Receipt* record) except -1:
    """What each lease pays counts in the budget periods that held the lease."""
    cdef Account account = state.numbered(record.account)
    cdef Node node = state.fleet.nodes[record.origin.node]
    cdef Text model = text_at(NULL, 0) if record.terms == NULL else record.terms.model
    cdef int64_t beyond = record.quota
    cdef Lease lease
    for draw in record.origin.draws[:record.origin.draws_count]:
        lease = node.leases[draw.grant]
        count_spent_above(account, model, lease.hold.key, draw.quota)
        shrink(state, lease, draw.quota, True)
        beyond -= draw.quota
    if beyond:
        count_spent_above(account, model, record.origin.counted_at or state.sequence, beyond)
    return spend(wallet_of(account), record.quota, record.shares, record.shares_count)


cdef int count_spent_above(Account account, Text model, int64_t counted_at, int64_t quota) except -1:
    while account is not None:
        count_spent(account, model, counted_at, quota)
        account = account.parent
    return 0


cdef int apply_adoption(State state, const Reserved* record, int64_t time_ms) except -1:
    cdef Node node = state.fleet.nodes[record.origin.node]
    for draw in record.origin.draws[:record.origin.draws_count]:
        shrink(state, node.leases[draw.grant], draw.quota, True)
    cdef Account account = state.numbered(record.account)
    cdef int64_t steady_ms = time_ms - state.timeline.skew_ms
    cdef Reservation reservation = new_reservation(state, state.sequence, steady_ms, account, record.hold)
    reservation.created_ms = record.origin.time_ms
    count_hold(reservation, 1)
    state.reservations.add(reservation, record.hold.ttl_ms)
    count_node_hold(state, node.holds.pop(record.origin.sequence), -1)
    node.adopted[record.origin.sequence] = state.sequence
    state.fleet.uncharged.add(state.sequence)
    return 0


cdef int apply_reported(State state, Node node, const Reported* record) except -1:
    cdef size_t index
    node.reported, node.reported_start = record.through, record.start
    node.unbooked_quota = counted(node.unbooked_quota, record.unbooked_quota)
    for account in record.accounts[:record.accounts_count]:
        node.accounts.append(<object>account.number or to_bytes(account.lost_name))
    for index in range(record.holds_count):
        encode_NodeHold(&record.holds[index], state.scratch)
        noted = state.scratch.take()
        count_node_hold(state, node.holds.get(record.holds[index].sequence), -1)
        count_node_hold(state, noted, 1)
        node.holds[record.holds[index].sequence] = noted
    for closed in record.closed[:record.closed_count]:
        count_node_hold(state, node.holds.pop(closed.value), -1)
    if record.link:
        node.linked_reports += 1
        node.marks[(<object>node.linked_reports).bit_count() - 1:] = [(state.sequence, record.through)]
    return 0


cdef int count_node_hold(State state, bytes encoded, int sign) except -1:
    if encoded is None:
        return 0
    arena.reset()
    cdef Account account = state.numbered(decode_NodeHold(text_of(encoded), arena).account)
    return state.memory.count(tenant_of(account), sign * (NODE_HOLD_BYTES + len(encoded)))


cdef int load_node(State state, Node node, const SavedNode* saved) except -1:
    node.last_lease, node.linked_reports = saved.last_lease, saved.linked_reports
    node.marks = [(mark.sequence, mark.through) for mark in saved.marks[:saved.marks_count]]
    for adoption in saved.adoptions[:saved.adoptions_count]:
        node.adopted[adoption.node_sequence] = adoption.sequence
        if not adoption.charged:
            state.fleet.uncharged.add(adoption.sequence)
    return 0
