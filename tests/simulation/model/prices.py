"""Prices in Fractions, from a book in the JSON form of a price file."""

import math
from fractions import Fraction
from functools import cache

POINTS_PER_DOLLAR = 500_000
MAX = 2**63 - 1
MOST_COST = 10**14
exact = cache(Fraction)


class Refusal(Exception):
    """Any one of `reasons` is a right answer: the API does not say which of several faults is named."""

    def __init__(self, *reasons):
        super().__init__(*reasons)
        self.reasons = reasons


def refuse_if(**faults):
    if any(faults.values()):
        raise Refusal(*(reason for reason, found in faults.items() if found))


def cost(book, model, ratio, usage, time_ms):
    """The exact cost, rounded once, half up. A cost above zero is at least 1."""
    rounded = whole(exact_points(book, model, ratio, usage, time_ms))
    refuse_if(AMOUNT_OVERFLOW=rounded > MAX)
    return rounded


def whole(points):
    return max(1, math.floor(points + exact("1/2"))) if points else 0


def purchase_cost(book, channel, model, usage, time_ms):
    """What the operator paid, exactly. None if it is unknown."""
    terms = book.get("channels", {}).get(channel, {})
    ratio = terms.get("cost_ratio")
    if model in terms.get("models", {}):
        tools = {tool: exact(price) * exact(ratio) for tool, price in book["tools"].items() if ratio}
        book, ratio = {"models": terms["models"], "tools": tools}, "1"
    if ratio is None or any(tool not in book["tools"] for tool in usage.tool_calls):
        return None
    points = exact_points(book, model, ratio, usage, time_ms)
    return points if points < MOST_COST else None


def exact_points(book, model, ratio, usage, time_ms):
    refuse_if(
        INVALID_USAGE=min(usage.input_tokens, usage.cache_read_tokens, usage.output_tokens) < 0,
        UNPRICED_USAGE=any(tool not in book["tools"] for tool in usage.tool_calls),
    )
    prices = book["models"][model]
    context = usage.input_tokens + usage.cache_read_tokens
    time_of_day = f"{time_ms // 3_600_000 % 24:02}:{time_ms // 60_000 % 60:02}"
    for rule in prices.get("rules", ()):
        is_large = context > rule.get("context_above", -1) and usage.output_tokens > rule.get("output_above", -1)
        if is_large and any(span[:5] <= time_of_day < span[6:] for span in rule.get("hours", ["00:00-24:00"])):
            prices = rule
            break
    if "per_call" in prices:
        dollars = exact(prices["per_call"])
    else:
        dollars = usage.input_tokens * exact(prices["input"]) + usage.output_tokens * exact(prices["output"])
        if usage.cache_read_tokens:
            dollars += usage.cache_read_tokens * exact(prices["cache_read"])
        dollars /= 10**6
    for tool, calls in usage.tool_calls.items():
        dollars += calls * exact(book["tools"][tool]) / 1000
    return dollars * POINTS_PER_DOLLAR * exact(ratio)


def least_hold(book, model, ratio):
    prices = book["models"][model]
    return 1 if exact(ratio) and any(exact(price) for kind, price in prices.items() if kind != "rules") else 0
