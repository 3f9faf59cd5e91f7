"""Multiplies a tier's prices out into the kernel's rates."""

from libc.stdint cimport INT64_MAX, INT64_MIN, UINT64_MAX
from libc.string cimport memset

from quotad.constants import QUOTA_PER_DOLLAR
from quotad.pricing.decimals import EXACT, product
from quotad.pricing.kinds import TEXT_KINDS, TOKEN_KINDS
from quotad.pricing.schema import PRICE_KINDS, SERVICE_TIERS


cdef int compile_rates(Rates* rates, object tier, object group_ratio) except -1:
    cdef dict prices = tier.prices
    cdef int kind
    memset(rates, 0, sizeof(Rates))
    rates.prices_tokens = not prices.keys().isdisjoint(TOKEN_KINDS)
    rates.prices_calls = "per_call" in prices
    rates.prices_seconds = "per_second" in prices
    per_unit = EXACT.scaleb(product(group_ratio, QUOTA_PER_DOLLAR), FIXED_PLACES)
    per_token = EXACT.scaleb(per_unit, -6)
    for kind in range(RATE_COUNT):
        price = prices.get(PRICE_KINDS[kind])
        if price is not None:
            set_rate(rates, kind, EXACT.multiply(price, per_unit if kind == PER_CALL else per_token))
        elif not (rates.prices_calls or rates.prices_seconds):
            # A price per call or per second covers the tokens that have none.
            rates.unpriced |= 1u << kind
    rates.plain_text = not (rates.prices_calls or rates.prices_seconds)
    for kind in map(TOKEN_KINDS.index, TEXT_KINDS):
        if (rates.unpriced | rates.too_large) >> kind & 1 or not fixed_is_small(rates.of_kind[kind]):
            rates.plain_text = False
    return set_conditions(rates, tier)


cdef int set_rate(Rates* rates, int kind, object units) except -1:
    whole = int(units)
    if whole >> 128:
        rates.too_large |= 1u << kind
        return 0
    rates.of_kind[kind] = fixed_from_halves(whole >> 64, whole & UINT64_MAX)
    if whole != units:
        rates.inexact |= 1u << kind
    return 0


cdef int set_conditions(Rates* rates, object tier) except -1:
    rule = tier.rule
    rates.service_tier = -1 if rule.service_tier is None else SERVICE_TIERS.index(rule.service_tier)
    rates.context = bounds_of(rule.context_above, rule.context_up_to)
    rates.output = bounds_of(rule.output_above, rule.output_up_to)
    for name in rule.uncounted:
        rates.uncounted |= 1u << <int>TOKEN_KINDS.index(name)
    rates.scheduled = tier.schedule is not None
    rates.checked_minute = INT64_MIN
    return 0


cdef Bounds bounds_of(object above, object up_to) except *:
    return Bounds(above=-1 if above is None else above, up_to=INT64_MAX if up_to is None else up_to)
