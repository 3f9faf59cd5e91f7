"""Which operations each end decides at once. The rest become errands, for authority.py or node.py to run."""

cimport cython
from libc.stdint cimport INT64_MAX, int64_t, uint32_t

from quotad.codec.memory cimport Buffer, Text, append, contents, literal, same_text, text_at
from quotad.codec.messages cimport (
    ERROR_REASON_AUTHORITY_UNREACHABLE,
    ERROR_REASON_BUDGET_EXCEEDED,
    ERROR_REASON_INSUFFICIENT_QUOTA,
    ERROR_REASON_NODE_UNREACHABLE,
    ERROR_REASON_OVERLOADED,
    ERROR_REASON_REQUEST_CONFLICT,
    FleetChange,
    Forwarded,
    Operation,
    ReserveRequest,
    Result,
)
from quotad.ledger.commands.gate cimport Gate
from quotad.ledger.commands.lookup cimport check_name, find_reservation
from quotad.ledger.commands.operations cimport run_here
from quotad.ledger.commands.remembering cimport make_room_for_id
from quotad.ledger.commands.shares cimport may_start
from quotad.ledger.containers.table cimport length
from quotad.ledger.leases.lend cimport change_of, emit_change
from quotad.ledger.ledger cimport Ledger, refused
from quotad.ledger.records.apply_fleet cimport was_forwarded
from quotad.ledger.state.accounts cimport Account
from quotad.ledger.state.fleet cimport Lending
from quotad.ledger.state.funds cimport Headroom, headroom
from quotad.ledger.state.grants cimport Purpose
from quotad.ledger.state.ids cimport node_in
from quotad.ledger.state.memory cimport NEWCOMERS, tenant_within
from quotad.ledger.state.state cimport REQUEST_ID

cdef enum:
    INVALID_ARGUMENT = 3
    RETRY_MS = 1000

cdef Buffer key = Buffer()


cdef inline int64_t node_of(const Operation* operation) noexcept:
    """The node that must settle the operation's reservation, or -1."""
    if operation.commit:
        return node_in(operation.commit.reservation_id)
    if operation.release:
        return node_in(operation.release.reservation_id)
    return node_in(operation.extend.reservation_id) if operation.extend else -1


cdef inline bint is_short_of_money(Ledger ledger) noexcept:
    """A lease cannot be in the way of a session's cap."""
    if ledger.refusal.reason == ERROR_REASON_BUDGET_EXCEEDED:
        return not same_text(ledger.refusal.entries[0].key, literal("session"))
    return ledger.refusal.reason == ERROR_REASON_INSUFFICIENT_QUOTA


cdef Account account_of(Ledger ledger, const Operation* operation):
    """Of a Reserve or Extend that got as far as the money."""
    cdef int64_t sequence
    if operation.reserve:
        return ledger.state.named(operation.reserve.account)
    return find_reservation(ledger, operation.extend.reservation_id, &sequence).account


@cython.final
cdef class AuthorityGate(Gate):
    """An errand has `node` if that one must settle it, or else `account` if leases there may be in its way."""

    cdef bint run(self, Ledger ledger, const Operation* operation, Result* result) except -1:
        cdef int64_t node = node_of(operation)
        if node > 0 and node in ledger.state.fleet.nodes:
            ledger.refusal.start(ERROR_REASON_NODE_UNREACHABLE, "the sidecar that made the reservation did not answer")
            ledger.refusal.retry_after(RETRY_MS)
            self.divert(ledger, operation).node = node
            return False
        if run_here(ledger, operation, result):
            return True
        if not (is_short_of_money(ledger) and ledger.state.fleet.lendings):
            return False
        cdef Purpose any_model = Purpose(text_at(NULL, 0), text_at(NULL, 0), True)
        cdef Account account = account_of(ledger, operation)
        cdef Headroom room = headroom(account, any_model, None)
        cdef Lending lending = ledger.state.fleet.lendings.get((<Account>room.account).number)
        if lending is not None and (room.meter != NULL or lending.wallet_quota):
            self.divert(ledger, operation).account = account
        return False


@cython.final
@cython.no_gc
cdef class Demand:
    """How busy one account is at a sidecar."""

    cdef public Account account  # None until it is mirrored.
    cdef public str name
    cdef public int64_t reserves, largest_hold
    cdef public int64_t low_water  # With less than this free, it wants another lease. Negative once it has said so.
    cdef public int64_t leased_quota, leased_ms, end_ms  # Of its last lease.
    cdef public int64_t not_before_ms  # After the authority declined.


@cython.final
cdef class NodeGate(Gate):
    """An errand is for the authority, unless it has `account`: then it is an Extend that needs a larger lease."""

    cdef public bint cut_off
    cdef readonly list demands  # By account number, less one. Every leased account has one.
    cdef public list hungry

    def __cinit__(self):
        self.demands, self.hungry = [], []

    cdef bint run(self, Ledger ledger, const Operation* operation, Result* result) except -1:
        if operation.reserve:
            return self.reserve(ledger, operation, result)
        if node_of(operation) != ledger.state.node:
            return self.forward(ledger, operation)
        if run_here(ledger, operation, result):
            return True
        if not is_short_of_money(ledger):
            return False
        cdef Account account = account_of(ledger, operation)
        refuse_for_now(ledger)
        if not self.cut_off:
            self.divert(ledger, operation).account = account
        return False

    cdef bint reserve(self, Ledger ledger, const Operation* operation, Result* result) except -1:
        cdef const ReserveRequest* request = operation.reserve
        cdef Account account = ledger.state.named(request.account)
        cdef bint leased = account is not None and has_lease(ledger, account) and is_short_lived(ledger, request)
        leased &= request.session == NULL  # Only the authority knows what the whole fleet has spent of one.
        if leased and request.request_id.size and (ledger.state.id_generations or length(ledger.state.charge_order)):
            leased = not was_forwarded(ledger.state, key_of(request))
        if not leased and account is not None and request.request_id.size:
            id_hash = <uint32_t>ledger.state.digest(REQUEST_ID, account.number, request.request_id).low
            if ledger.state.reservations.with_id(account, request.request_id, id_hash) is not None:
                return run_here(ledger, operation, result)
        if leased:
            if run_here(ledger, operation, result):
                self.note_reserve(account, result.reserve.held_quota)
                return True
            if ledger.refusal.reason // 100 == INVALID_ARGUMENT or ledger.refusal.reason in (
                ERROR_REASON_OVERLOADED, ERROR_REASON_REQUEST_CONFLICT
            ):
                return False
        if request.request_id.size and not self.cut_off and not remember_forwarding(ledger, request, account):
            return False
        return self.forward(ledger, operation)

    cdef int note_reserve(self, Account account, int64_t held) except -1:
        cdef Demand demand = <Demand>self.demands[account.number - 1]
        demand.reserves += 1
        demand.largest_hold = max(demand.largest_hold, held)
        if account.grants.remaining - account.grants.held < demand.low_water:
            demand.low_water = -1
            self.hungry.append(demand)
        return 0

    cdef bint forward(self, Ledger ledger, const Operation* operation) except -1:
        refuse_for_now(ledger)
        if not self.cut_off:
            self.divert(ledger, operation).node = max(0, node_of(operation))
        return False


cdef bint refuse_for_now(Ledger ledger) except -1:
    return refused(
        ledger.refusal.start(ERROR_REASON_AUTHORITY_UNREACHABLE, "this needs the authority, which is not answering")
        .retry_after(RETRY_MS)
    )


cdef inline bint has_lease(Ledger ledger, Account account) noexcept:
    return account.grants is not None and ledger.now_ms < account.grants.next_end_ms < INT64_MAX


cdef inline bint is_short_lived(Ledger ledger, const ReserveRequest* request) noexcept:
    return request.ttl == NULL or request.ttl.seconds <= longest_local_ttl_s(ledger)


cpdef int64_t longest_local_ttl_s(Ledger ledger) noexcept:
    return ledger.default_ttl_ms // 1000


cdef Text key_of(const ReserveRequest* request) except *:
    key.size = 0
    append(key, request.account)
    append(key, text_at("", 1))
    append(key, request.request_id)
    return contents(key)


cdef bint remember_forwarding(Ledger ledger, const ReserveRequest* request, Account account) except -1:
    """So that a retry is not held again from a lease that has arrived since, even after a restart."""
    cdef uint32_t tenant = NEWCOMERS
    if account is not None or ledger.scope is not None:
        tenant = tenant_within(ledger.scope, account)
    if not (
        check_name(ledger, "request_id", request.request_id, False)
        and check_name(ledger, "account", request.account, True)
        and may_start(ledger, tenant)
    ):
        return False
    make_room_for_id(ledger)
    cdef Forwarded forwarded = Forwarded(key_of(request), tenant)
    cdef FleetChange change = change_of(0)
    change.forwarded = &forwarded
    emit_change(ledger, &change)
    return True


def is_leased(Ledger ledger not None, Account account not None):
    return has_lease(ledger, account)
