"""Applies the records that set an account's rules, or derive those in effect from them."""

from libc.stdint cimport int64_t

from quotad.codec.memory cimport to_bytes
from quotad.ledger.records.apply_money cimport schedule_grant_end
from quotad.ledger.records.new_budgets cimport count_open_holds
from quotad.ledger.state.budgets cimport meters_for
from quotad.ledger.state.derivations cimport Derivation, PlanUse, derivation_of
from quotad.ledger.state.memory cimport tenant_of
from quotad.ledger.state.rates cimport RateWindow, size_of_window
from quotad.ledger.state.rules cimport Rules, rules_from

from quotad.ledger.state.derivations import PLAN_KEY_PREFIX

cdef enum:
    DERIVATION_BYTES = 240  # Besides its own rules.


cdef int set_own_rules(State state, Account account, Text encoded) except -1:
    """Rules that need deriving take effect when the account is next refreshed."""
    cdef Rules own = rules_from(encoded)
    cdef bint derived = own.plan is not None or own.has_raises or derivation_of(state.derivations, account) is not None
    if account.rules is None or not derived:
        put_in_effect(state, account, own, False)
    return schedule(state, account, keep_own(state, account, own)) if derived else 0


cdef int put_in_effect(State state, Account account, Rules rules, bint derived) except -1:
    cdef int64_t before = 0 if account.rules is None else account.rules.size + size_of_window(account.rate_window)
    account.rules = rules
    account.meters = meters_for(rules, account.meters, state.sequence, derived)
    if not (rules.requests_per_minute or rules.tokens_per_minute):
        account.rate_window = None
    elif account.rate_window is None:
        account.rate_window = RateWindow()
    state.memory.count(tenant_of(account), rules.size + size_of_window(account.rate_window) - before)
    return count_open_holds(state, account) if account.open_reservations else 0


cdef Derivation keep_own(State state, Account account, Rules own):
    cdef Derivation derivation = derivation_of(state.derivations, account)
    if derivation is None:
        derivation = state.derivations.add(account.number)
        state.memory.count(tenant_of(account), DERIVATION_BYTES)
    state.memory.count(tenant_of(account), len(own.encoded) - len(derivation.own))
    if derivation.plan is not None:
        derivation.plan.accounts -= 1
    derivation.own, derivation.due_ms = own.encoded, 0
    derivation.plan = None if own.plan is None else state.derivations.plan(own.plan)
    if derivation.plan is not None:
        derivation.plan.accounts += 1
    return derivation


cdef int schedule(State state, Account account, Derivation derivation) except -1:
    """Money does not wait until the account is used, so that its statement is right."""
    if account.grants is not None or (derivation.plan is not None and derivation.plan.has_grant):
        schedule_grant_end(state, account, 0)
    return 0


cdef int apply_rules_derived(State state, const RulesDerived* record) except -1:
    cdef Account account = state.numbered(record.account)
    cdef Derivation derivation = derivation_of(state.derivations, account)
    if derivation is None:
        raise RuntimeError(f"account number {record.account} has no rules to derive")
    derivation.plan_version, derivation.due_ms = record.plan_version, record.due_ms
    derivation.membership, derivation.setbacks = to_bytes(record.membership), state.timeline.setbacks
    return put_in_effect(state, account, rules_from(record.rules), True)


cdef int load_derivation(State state, Account account, const SavedDerivation* saved) except -1:
    cdef Derivation derivation = keep_own(state, account, rules_from(saved.own_rules))
    derivation.plan_version, derivation.due_ms = saved.plan_version, saved.due_ms
    derivation.membership, derivation.setbacks = to_bytes(saved.membership), saved.setbacks
    return 0 if saved.due_ms else schedule(state, account, derivation)


cdef int note_plan(State state, setting) except -1:
    """Follows every setting. The leases on a plan's accounts were made by its old rules."""
    if not setting.key.startswith(PLAN_KEY_PREFIX):
        return 0
    cdef str name = setting.key.removeprefix(PLAN_KEY_PREFIX)
    cdef PlanUse plan = state.derivations.plan(name)
    cdef Derivation derivation
    plan.version, plan.has_grant = setting.plan.version, setting.plan.HasField("grant")
    if not (plan.version or plan.accounts):
        del state.derivations.plans[name]
    for number in state.fleet.lendings:
        derivation = derivation_of(state.derivations, state.numbered(number))
        if derivation is not None and derivation.plan is plan:
            state.fleet.touched.add(number)
    return 0
