# The fixed-point kernel: a tier's prices, multiplied out into points per token, and their dot product with a usage.

from libc.stdint cimport int64_t, uint32_t, uint64_t

from quotad.codec.memory cimport Text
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
    bint fixed_scale(fixed128* total, uint64_t digits, uint64_t scale, bint up) noexcept
    int64_t fixed_points(fixed128 total) noexcept
    bint fixed_is_small(fixed128 rate) noexcept
    int lowest_bit "__builtin_ctz"(unsigned int bits) noexcept
    bint multiply_overflows "__builtin_mul_overflow"(uint64_t left, uint64_t right, int64_t* product) noexcept


# Positions in schema.PRICE_KINDS.
cdef enum:
    CHARACTERS = TOKEN_KIND_COUNT
    PER_CALL = CHARACTERS + 1
    PER_SECOND = PER_CALL + 1
    PER_MEGAPIXEL = PER_SECOND + 1
    RATE_COUNT = PER_MEGAPIXEL + 1
    METERED_KINDS = (1 << PER_CALL) - 1
    UNDECIDED = -1


cdef struct Counts:
    # Tokens, characters and calls.
    int64_t[PER_CALL + 1] of_kind
    # A bit for each kind of token that was used, and for characters and pixels.
    uint32_t used


cdef struct Bounds:
    int64_t above
    int64_t up_to


# An exact cost lies between these two, unless 128 bits were not enough.
cdef struct Sum:
    fixed128 low
    fixed128 high
    bint overflowed


# A multiplier: at least digits / scale, and under (digits + 1) / scale where it was cut.
cdef struct Factor:
    uint64_t digits
    uint64_t scale
    bint cut


cdef struct Rates:
    # Per token, character, call, nanosecond and pixel, rounded down. The masks below have a bit for each kind.
    fixed128[RATE_COUNT] of_kind
    uint32_t inexact
    uint32_t too_large
    uint32_t priced
    uint32_t unpriced
    uint32_t guessed
    # Whether text_product may be used.
    bint plain_text
    Sum minimum
    int64_t minimum_ns
    int64_t pixel_step
    # The conditions under which these rates apply. A service tier of -1 is any.
    int service_tier
    Bounds context
    Bounds output
    uint32_t uncounted
    uint32_t uses
    bint has_options
    bint scheduled
    # The schedule's latest answer.
    int64_t checked_minute
    bint in_schedule


cdef int compile_rates(Rates* rates, object tier, dict bounds, object group_ratio) except -1
# `dollars`, a Decimal, at a group's ratio.
cdef Sum sum_of(object dollars, object group_ratio) except *
# False unless the text is plain digits, with or without a point, whose value the kernel can bound.
cdef bint read_factor(Text text, Factor* factor) noexcept
# The cost of a valid usage's own counts: with its multipliers and minimum, and without its tools and other models.
cdef Sum metered_sum(const Rates* rates, const Usage* usage, const Counts* counts) noexcept


cdef inline bint read_counts(const Usage* usage, Counts* counts) noexcept:
    """False if one is negative."""
    read_tokens(usage, counts.of_kind)
    counts.of_kind[CHARACTERS] = usage.characters
    counts.of_kind[PER_CALL] = usage.calls if usage.calls else 1
    cdef int64_t signs = usage.calls | usage.pixels
    cdef uint32_t used = <uint32_t>(usage.pixels != 0) << PER_MEGAPIXEL
    cdef int kind
    for kind in range(PER_CALL):
        signs |= counts.of_kind[kind]
        used |= <uint32_t>(counts.of_kind[kind] != 0) << kind
    counts.used = used
    return signs >= 0


cdef inline uint64_t billed_pixels(const Rates* rates, const Usage* usage) noexcept:
    return (<uint64_t>usage.pixels + rates.pixel_step - 1) // rates.pixel_step * rates.pixel_step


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


cdef inline void add_times(Sum* total, const Sum* each, uint64_t count) noexcept:
    total.overflowed |= each.overflowed | fixed_add_product(&total.high, each.high, count)
    total.low += each.low * count


cdef inline int64_t points_of(const Sum* total) noexcept:
    """The charge, or UNDECIDED when the bounds do not settle it."""
    cdef int64_t points = fixed_points(total.low)
    return UNDECIDED if total.overflowed or total.high != total.low and fixed_points(total.high) != points else points


cdef inline bint is_plain_text(const Usage* usage) noexcept:
    """The usual request: some text, in counts of 32 bits, at the standard tier, and nothing else."""
    cdef uint64_t text = text_bits(usage)
    cdef uint64_t anything_else = (
        other_bits(usage) | usage.calls | usage.service_tier | <size_t>usage.duration
        | usage.tool_calls_count | usage.multipliers_count | usage.other_models_count
        | usage.characters | usage.pixels | usage.options_count | usage.unbilled_count
    )
    return (text >> 32 | anything_else) == 0 and text != 0


cdef inline int64_t text_product(const Rates* rates, const Usage* usage) noexcept:
    """The charge for plain text, where nothing can overflow, or UNDECIDED."""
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
