# The fixed-point kernel: a tier's prices, multiplied out into points per token, and their dot product with a usage.

from libc.stdint cimport int64_t, uint32_t, uint64_t

from quotad.codec.messages cimport Usage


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
    INPUT = 0
    CACHE_READ = 1
    CACHE_WRITE = 2
    OUTPUT = 8
    FIRST_OUTPUT_KIND = OUTPUT
    TOKEN_KIND_COUNT = 12
    PER_CALL = 12
    RATE_COUNT = 13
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
    counts.of_kind[0] = usage.input_tokens
    counts.of_kind[1] = usage.cache_read_tokens
    counts.of_kind[2] = usage.cache_write_tokens
    counts.of_kind[3] = usage.cache_write_1h_tokens
    counts.of_kind[4] = usage.audio_input_tokens
    counts.of_kind[5] = usage.cached_audio_tokens
    counts.of_kind[6] = usage.image_input_tokens
    counts.of_kind[7] = usage.cached_image_tokens
    counts.of_kind[8] = usage.output_tokens
    counts.of_kind[9] = usage.reasoning_tokens
    counts.of_kind[10] = usage.audio_output_tokens
    counts.of_kind[11] = usage.image_output_tokens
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
    cdef uint64_t text = usage.input_tokens | usage.cache_read_tokens | usage.cache_write_tokens | usage.output_tokens
    cdef uint64_t anything_else = (
        usage.cache_write_1h_tokens | usage.audio_input_tokens | usage.audio_output_tokens | usage.reasoning_tokens
        | usage.image_input_tokens | usage.image_output_tokens | usage.cached_audio_tokens | usage.cached_image_tokens
        | usage.calls | usage.service_tier | <size_t>usage.duration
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
