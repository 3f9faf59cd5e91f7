"""Refuses the tenant that is over its share of memory. Nothing is forgotten early to make room.

Each `may_` function that returns False has filled `ledger.refusal`.
"""

from libc.stdint cimport int64_t

from quotad.codec.memory cimport Text
from quotad.codec.messages cimport ALERT_KIND_MEMORY_HIGH, ERROR_REASON_OVERLOADED
from quotad.ledger.commands.alerts cimport alert_on_daemon
from quotad.ledger.containers.table cimport length
from quotad.ledger.ledger cimport refused
from quotad.ledger.state.accounts cimport Account, is_within, name_of
from quotad.ledger.state.generations cimport Generation
from quotad.ledger.state.memory cimport Memory, reserve_of, within_share
from quotad.ledger.state.unsettled cimport count_of

cdef enum:
    RETRY_MS = 1000
    WARNING_PERCENT = 70
    CALM_PERCENT = 60


cdef bint may_reserve(Ledger ledger, uint32_t tenant) except -1:
    if ledger.max_reservations and not has_share(
        ledger,
        tenant,
        ledger.max_reservations,
        count_of(ledger.state.reservations),
        ledger.state.memory.tenant(tenant).open_reservations,
        "tenant {tenant} is at its share of the daemon's {limit} reservations",
    ):
        return False
    return may_start(ledger, tenant)


cdef bint may_remember_charge(Ledger ledger, uint32_t tenant) except -1:
    if not ledger.max_charge_ids:
        return may_start(ledger, tenant)
    cdef Generation generation
    cdef int64_t used = 0, total = length(ledger.state.charge_order)
    for generation in ledger.state.id_generations:
        total += generation.count
        used += generation.tenants.find(tenant).items
    return has_share(
        ledger,
        tenant,
        ledger.max_charge_ids,
        total,
        used,
        "tenant {tenant} is at its share of the daemon's {limit} remembered Charge ids",
    ) and may_start(ledger, tenant)


cdef bint may_start(Ledger ledger, uint32_t tenant) except -1:
    """For new work, which an overloaded daemon refuses too."""
    if ledger.overload is not None:
        return refused(ledger.refusal.start(ERROR_REASON_OVERLOADED, ledger.overload))
    return may_grow(ledger, tenant)


cpdef bint may_grow(Ledger ledger, uint32_t tenant) except -1:
    """For memory that time will free. The tenant 0 is a new one."""
    cdef Memory memory = ledger.state.memory
    return ledger.max_bytes - memory.total > reserve_of(ledger.max_bytes) or has_share(
        ledger,
        tenant,
        ledger.max_bytes,
        memory.total,
        memory.tenant(tenant).used_bytes if tenant else 0,
        "tenant {tenant} is at its share of the daemon's {limit} bytes of memory",
    )


cdef bint may_grow_for_good(Ledger ledger, uint32_t tenant) except -1:
    """For memory that time will not free. The last of the reserve is kept from it, for traffic."""
    if ledger.max_bytes - ledger.state.memory.total < reserve_of(ledger.max_bytes) // 4:
        return refuse_all(ledger, ledger.max_bytes)
    return may_grow(ledger, tenant)


def require_lasting_room(Ledger ledger not None, uint32_t tenant):
    if not may_grow_for_good(ledger, tenant):
        raise ledger.refusal.as_exception()


cdef bint has_share(
    Ledger ledger, uint32_t tenant, int64_t limit, int64_t total, int64_t used, const char* template
) except -1:
    if within_share(limit, total, used):
        return True
    if used <= 0:
        return refuse_all(ledger, limit)
    cdef Account named = ledger.state.memory.tenant(tenant)
    cdef Text name = name_of(named if is_within(named, ledger.scope) else ledger.scope)
    ledger.refusal.start(ERROR_REASON_OVERLOADED, template).text(name).number(limit).retry_after(RETRY_MS)
    return False


cdef bint refuse_all(Ledger ledger, int64_t limit) except -1:
    return refused(
        ledger.refusal.start(ERROR_REASON_OVERLOADED, "the daemon's memory is at its limit of {limit}")
        .number(limit)
        .retry_after(RETRY_MS)
    )


def warn_if_filling(Ledger ledger not None):
    """Once for each time that it fills."""
    cdef Memory memory = ledger.state.memory
    cdef int64_t percent = 100 * memory.total // ledger.max_bytes
    if ledger.warned_of_memory or percent < WARNING_PERCENT:
        ledger.warned_of_memory &= percent >= CALM_PERCENT
        return
    ledger.warned_of_memory = True
    cdef Account heaviest = memory.heaviest
    alert_on_daemon(
        ledger,
        ALERT_KIND_MEMORY_HIGH,
        None if heaviest is memory.newcomers else heaviest,
        f"the ledger has used {percent}% of --max-memory-mb {ledger.max_bytes >> 20}. The largest tenant is "
        f'"{(<object>heaviest).name.decode()}", with {heaviest.used_bytes / (1 << 20):.1f} MB',
    )
