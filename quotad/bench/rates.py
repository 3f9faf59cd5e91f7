"""What a request must cost, in exact integers. It shares no arithmetic with the daemon, so that it can check it."""

import math
import random
from collections.abc import Sequence
from fractions import Fraction

from quotad.bench import BenchError
from quotad.pricing import schema

GROUP = "default"
DEFAULT_MODEL_COUNT = 8
# At 500,000 points to the dollar, a dollar per million tokens is half a point a token.
POINTS_PER_TOKEN = Fraction(1, 2)


class Rates:
    """One model's points per token, over a common denominator."""

    def __init__(self, model: str, input_rate: Fraction, cache_read_rate: Fraction, output_rate: Fraction) -> None:
        self.model = model
        rates = (input_rate, cache_read_rate, output_rate)
        self.denominator = math.lcm(*(rate.denominator for rate in rates))
        self.input, self.cache_read, self.output = (int(rate * self.denominator) for rate in rates)

    def quota(self, input_tokens: int, cache_read_tokens: int, output_tokens: int) -> int:
        """Rounded once, half up. A cost above zero is at least 1."""
        cost = input_tokens * self.input + cache_read_tokens * self.cache_read + output_tokens * self.output
        return max((2 * cost + self.denominator) // (2 * self.denominator), 1) if cost else 0


def choose_models(document: bytes, names: Sequence[str] = ()) -> list[Rates]:
    """The named models of a stored price book, or else a few that are always the same for the same book."""
    table = schema.decode_table(document)
    group_ratio = Fraction(table.group_for_group.get(GROUP, {}).get(GROUP, table.groups.get(GROUP, "0")))
    if not group_ratio:
        raise BenchError(f'the daemon\'s price book must have a group "{GROUP}" that is not free')
    usable = sorted(name for name, model in table.models.items() if "*" not in name and _flat_rates(model))
    if not usable:
        raise BenchError("the daemon's price book has no paid model with flat token prices")
    for name in names:
        if name not in usable:
            raise BenchError(f"{name!r} is not a paid model with flat token prices in the daemon's price book")
    chosen = names or random.Random(0).sample(usable, min(DEFAULT_MODEL_COUNT, len(usable)))
    return [Rates(name, *(rate * group_ratio for rate in _flat_rates(table.models[name]))) for name in chosen]


def _flat_rates(model: schema.Model) -> tuple[Fraction, ...]:
    """For input, cache reads and output. Empty if the model is free, or if more than tokens decide its price."""
    conditional = any(rule.service_tier in (None, "standard") for rule in model.rules)
    if conditional or "per_call" in model.prices or "per_second" in model.prices:
        return ()
    rates = {}
    if model.ratios:
        base = Fraction(model.ratios["model"])
        rates["input"] = base
        rates["cache_read"] = base * Fraction(model.ratios.get("cache", 1))
        rates["output"] = base * Fraction(model.ratios.get("completion", 1))
    rates |= {kind: Fraction(dollars) * POINTS_PER_TOKEN for kind, dollars in model.prices.items()}
    if not rates.get("input") or "output" not in rates:
        return ()
    return rates["input"], rates.get("cache_read", rates["input"]), rates["output"]
