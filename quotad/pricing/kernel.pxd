# The fixed-point kernel: a tier's prices, multiplied out into points per token, and their dot product with a usage.

from libc.stdint cimport int64_t, uint32_t, uint64_t

from quotad.codec.messages cimport Usage
from quotad.pricing.token_fields cimport (
    CACHE_READ,
    CACHE_WRITE,
    FIRST_OUTPUT_KIND,
    INPUT,
    OUTPUT,
    TOKEN_KIND_COUNT,
    other_bits,
    read_tokens,
    text_bits,
)


cdef extern from "fixed128.h":
    enum: FIXED_PLACES
    ctypedef unsigned long long fixed128
    fixed128 fixed_from_halves(uint64_t high, uint64_t low) noexcept
    bint fixed_add_product(fixed128* total, fixed128 rate, uint64_t count) noexcept
    int64_t fixed_points(fixed128 total) noexcept
    bint fixed_is_small(fixed128 rate) noexcept
    int lowest_bit "__builtin_ctz"(unsigned int bits) noexcept


# Positions in schema.PRICE_KINDS.
cdef enum:
    PER_CALL = TOKEN_KIND_COUNT
    RATE_COUNT = PER_CALL + 1
    UNDECIDED = -1


cdef struct Counts:
    int64_t[RATE_COUNT] of_kind
    # A bit for each kind of token that was used.
    uint32_t used


cdef struct Bounds:
    int64_t above
    int64_t up_to


cdef struct Rates:
    # Rounded down. The masks below have a bit for each kind.
    fixed128[RATE_COUNT] of_kind
    uint32_t inexact
    uint32_t too_large
    uint32_t unpriced
    # Whether text_product may be used.
    bint plain_text
    bint prices_tokens
    bint prices_calls
    bint prices_seconds
    # The conditions under which these rates apply. A service tier of -1 is any.
    int service_tier
    Bounds context
    Bounds output
    uint32_t uncounted
    bint scheduled
    # The schedule's latest answer.
    int64_t checked_minute
    bint in_schedule


cdef int compile_rates(Rates* rates, object tier, object group_ratio) except -1


cdef inline bint read_counts(const Usage* usage, Counts* counts) noexcept:
    """False if one is negative."""
    read_tokens(usage, counts.of_kind)
    counts.of_kind[PER_CALL] = usage.calls if usage.calls else 1
    cdef int64_t signs = usage.calls
    cdef uint32_t used = 0
    cdef int kind
    for kind in range(TOKEN_KIND_COUNT):
        signs |= counts.of_kind[kind]
        used |= <uint32_t>(counts.of_kind[kind] != 0) << kind
    counts.used = used
    return signs >= 0


cdef inline int64_t total_of(const Counts* counts, int first, int end, uint32_t uncounted) noexcept:
    """Saturates far above any rule's bound."""
    cdef int64_t total = 0
    cdef int kind
    for kind in range(first, end):
        if not uncounted >> kind & 1:
            total += min(counts.of_kind[kind], <int64_t>1 << 58)
    return total


cdef inline bint within(Bounds bounds, int64_t count) noexcept:
    return bounds.above < count <= bounds.up_to


cdef inline bint within_bounds(const Rates* rates, const Counts* counts) noexcept:
    return (
        within(rates.context, total_of(counts, 0, FIRST_OUTPUT_KIND, rates.uncounted))
        and within(rates.output, total_of(counts, FIRST_OUTPUT_KIND, TOKEN_KIND_COUNT, rates.uncounted))
    )


cdef inline int64_t dot_product(const Rates* rates, const Counts* counts) noexcept:
    """The charge, or UNDECIDED when 128 bits cannot settle it."""
    cdef uint32_t kinds = counts.used | <uint32_t>rates.prices_calls << PER_CALL
    cdef uint32_t rest = kinds
    cdef bint overflow = kinds & rates.too_large != 0
    cdef fixed128 total = 0
    while rest:
        overflow |= fixed_add_product(&total, rates.of_kind[lowest_bit(rest)], counts.of_kind[lowest_bit(rest)])
        rest &= rest - 1
    cdef int64_t points = fixed_points(total)
    rest = kinds & rates.inexact
    if rest:
        # A rate that was cut is short by under one unit, which bounds the true sum from above.
        while rest:
            overflow |= fixed_add_product(&total, 1, counts.of_kind[lowest_bit(rest)])
            rest &= rest - 1
        if fixed_points(total) != points:
            return UNDECIDED
    return UNDECIDED if overflow else points


cdef inline bint is_plain_text(const Usage* usage) noexcept:
    """The usual request: some text, in counts of 32 bits, at the standard tier, and nothing else."""
    cdef uint64_t text = text_bits(usage)
    cdef uint64_t anything_else = (
        other_bits(usage) | usage.calls | usage.service_tier | <size_t>usage.duration
        | usage.tool_calls_count | usage.multipliers_count | usage.other_models_count
    )
    return (text >> 32 | anything_else) == 0 and text != 0


cdef inline int64_t text_product(const Rates* rates, const Usage* usage) noexcept:
    """dot_product for plain text, where nothing can overflow."""
    cdef fixed128 total = (
        rates.of_kind[INPUT] * <uint64_t>usage.input_tokens
        + rates.of_kind[CACHE_READ] * <uint64_t>usage.cache_read_tokens
        + rates.of_kind[CACHE_WRITE] * <uint64_t>usage.cache_write_tokens
        + rates.of_kind[OUTPUT] * <uint64_t>usage.output_tokens
    )
    cdef int64_t points = fixed_points(total)
    # Four counts of 32 bits, each short by under one unit.
    if rates.inexact and fixed_points(total + (<uint64_t>4 << 32)) != points:
        return UNDECIDED
    return points
