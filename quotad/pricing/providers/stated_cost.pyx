"""The cost that OpenRouter, Perplexity and xAI state beside their counts."""

from libc.math cimport llround

# Keeps picodollars within 64 bits.
cdef double MAX_DOLLARS = 1e6
cdef double TICKS_PER_DOLLAR = 1e10


cdef int read_stated_cost(object given, Usage* usage) except -1:
    cost, ticks = given.cost, given.cost_in_usd_ticks
    if cost is None and ticks is None:
        return 0
    cdef double dollars
    if cost is None:
        dollars = number(ticks) / TICKS_PER_DOLLAR
    else:
        dollars = number(cost.get("total_cost") if type(cost) is dict else cost)
    if given.is_byok is True:
        # With the operator's own key, `cost` is only OpenRouter's fee, and the provider bills the rest.
        details = given.cost_details
        dollars += number(details.get("upstream_inference_cost") if type(details) is dict else None)
    if 0 <= dollars <= MAX_DOLLARS:
        usage.has_stated_cost_picodollars, usage.stated_cost_picodollars = True, llround(dollars * 1e12)
    return 0


cdef double number(object value) except? -1:
    """Not a number, if it is none or is negative."""
    try:
        if type(value) is not bool and float(value) >= 0:
            return float(value)
    except (TypeError, ValueError, OverflowError):
        pass
    return float("nan")
