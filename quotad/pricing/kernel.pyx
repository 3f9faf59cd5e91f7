"""Multiplies a tier's prices out into the kernel's rates, and a usage by those."""

from libc.stdint cimport INT64_MAX, INT64_MIN, UINT64_MAX
from libc.string cimport memset

from decimal import Decimal

from quotad.constants import QUOTA_PER_DOLLAR
from quotad.pricing.decimals import EXACT, product
from quotad.pricing.kinds import TEXT_KINDS, TOKEN_KINDS
from quotad.pricing.schema import PRICE_KINDS, SERVICE_TIERS, UNIT_KINDS

cdef enum:
    NANOS_PER_SECOND = 1_000_000_000
    MAX_FACTOR_BYTES = 62

cdef uint64_t FACTOR_DIGITS_END = 10ULL ** 17, FACTOR_WHOLE_END = 10ULL ** 15
# A price is for a million of what the kernel counts, but for these.
cdef dict PRICE_PLACES = {"per_call": 0, "per_second": 9}


cdef Sum metered_sum(const Rates* rates, const Usage* usage, const Counts* counts) noexcept:
    cdef Sum total = Sum(0, 0, False)
    cdef uint32_t rest = (counts.used & METERED_KINDS | 1u << PER_CALL) & rates.priced
    cdef int64_t nanos = 0
    while rest:
        add_kind(&total, rates, lowest_bit(rest), counts.of_kind[lowest_bit(rest)], 1)
        rest &= rest - 1
    if rates.priced >> PER_SECOND & 1 and usage.duration != NULL:
        total.overflowed |= usage.duration.seconds >> 33 != 0
        nanos = (usage.duration.seconds & (1LL << 33) - 1) * NANOS_PER_SECOND + usage.duration.nanos
        add_kind(&total, rates, PER_SECOND, max(nanos, rates.minimum_ns), counts.of_kind[PER_CALL])
    if rates.priced >> PER_MEGAPIXEL & 1:
        add_kind(&total, rates, PER_MEGAPIXEL, billed_pixels(rates, usage), counts.of_kind[PER_CALL])
    for multiplier in usage.multipliers[:usage.multipliers_count]:
        multiply(&total, multiplier.value)
    if rates.minimum.high and total.high:
        total.low = max(total.low, rates.minimum.low) if total.low else 0
        total.high = max(total.high, rates.minimum.high)
    total.overflowed |= rates.minimum.overflowed
    return total


cdef inline void add_kind(Sum* total, const Rates* rates, int kind, uint64_t each, uint64_t calls) noexcept:
    """A rate that was cut is short by under one unit, which bounds the true sum from above."""
    cdef int64_t count
    cdef fixed128 low = rates.of_kind[kind]
    cdef Sum rate = Sum(low, low + (rates.inexact >> kind & 1), rates.too_large >> kind & 1)
    total.overflowed |= multiply_overflows(each, calls, &count)
    add_times(total, &rate, count)


cdef inline void multiply(Sum* total, Text text) noexcept:
    cdef Factor factor
    if read_factor(text, &factor):
        fixed_scale(&total.low, factor.digits, factor.scale, False)
        total.overflowed |= fixed_scale(&total.high, factor.digits + factor.cut, factor.scale, True)
    else:
        total.overflowed = True


cdef bint read_factor(Text text, Factor* factor) noexcept:
    cdef bint after_point = False
    cdef char character
    factor[0] = Factor(0, 1, False)
    if text.size >= MAX_FACTOR_BYTES:
        return False
    for character in text.data[:text.size]:
        if character == c"." and not after_point:
            after_point = True
        elif not c"0" <= character <= c"9":
            return False
        elif max(factor.digits, factor.scale) < FACTOR_DIGITS_END:
            factor.digits = 10 * factor.digits + (character - c"0")
            factor.scale *= 10 if after_point else 1
            if not after_point and factor.digits >= FACTOR_WHOLE_END:
                return False
        else:
            factor.cut |= character != c"0"
    return factor.digits != 0


cdef int compile_rates(Rates* rates, object tier, dict bounds, object group_ratio) except -1:
    cdef dict prices = tier.prices | {"characters": tier.character_price}
    cdef bint by_unit = not prices.keys().isdisjoint(UNIT_KINDS)
    cdef Sum rate
    cdef int kind
    memset(rates, 0, sizeof(Rates))
    for kind, name in enumerate(PRICE_KINDS):
        price = prices.get(name)
        if price is not None:
            rate = sum_of(EXACT.scaleb(price, -PRICE_PLACES.get(name, 6)), group_ratio)
            rates.of_kind[kind] = rate.low
            rates.priced |= 1u << kind
            rates.inexact |= <uint32_t>(rate.high != rate.low) << kind
            rates.too_large |= <uint32_t>rate.overflowed << kind
            rates.guessed |= <uint32_t>(name in tier.guessed) << kind
    rates.unpriced = 0 if by_unit else METERED_KINDS & ~rates.priced
    rates.minimum = sum_of(Decimal(bounds.get("minimum_charge", 0)), group_ratio)
    rates.minimum_ns = int(product(bounds.get("minimum_seconds", "0"), NANOS_PER_SECOND))
    rates.pixel_step = max(int(bounds.get("pixel_step", 1)), 1)
    rates.plain_text = not (by_unit or bounds)
    for kind in map(TOKEN_KINDS.index, TEXT_KINDS):
        if (rates.unpriced | rates.too_large) >> kind & 1 or not fixed_is_small(rates.of_kind[kind]):
            rates.plain_text = False
    return set_conditions(rates, tier)


cdef Sum sum_of(object dollars, object group_ratio) except *:
    units = EXACT.scaleb(product(dollars, group_ratio, QUOTA_PER_DOLLAR), FIXED_PLACES)
    whole = int(units)
    if whole >> 127:
        return Sum(0, 0, True)
    cdef fixed128 low = fixed_from_halves(whole >> 64, whole & UINT64_MAX)
    cdef bint cut = whole != units
    return Sum(low, low + cut, False)


cdef int set_conditions(Rates* rates, object tier) except -1:
    rule = tier.rule
    rates.service_tier = -1 if rule.service_tier is None else SERVICE_TIERS.index(rule.service_tier)
    rates.context = bounds_of(rule.context_above, rule.context_up_to)
    rates.output = bounds_of(rule.output_above, rule.output_up_to)
    for name in rule.uncounted:
        rates.uncounted |= 1u << <int>TOKEN_KINDS.index(name)
    for name in rule.uses:
        rates.uses |= 1u << <int>(PER_MEGAPIXEL if name == "pixels" else PRICE_KINDS.index(name))
    rates.has_options = bool(rule.options)
    rates.scheduled = tier.schedule is not None
    rates.checked_minute = INT64_MIN
    return 0


cdef Bounds bounds_of(object above, object up_to) except *:
    return Bounds(above=-1 if above is None else above, up_to=INT64_MAX if up_to is None else up_to)
