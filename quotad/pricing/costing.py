"""The exact cost of a usage, as lines. It settles what the kernel cannot, and is the source of every itemisation."""

import functools
from collections.abc import Iterable
from decimal import Decimal
from typing import NamedTuple

from quotad.constants import QUOTA_PER_DOLLAR
from quotad.pricing.catalogue import Catalogue, Listing
from quotad.pricing.decimals import EXACT, ZERO, plain, product, ratio_text, six_places, whole_points
from quotad.pricing.kinds import TOKEN_KINDS
from quotad.pricing.tiers import Tier, describe, ratios_of
from quotad.v1.itemisation_pb2 import Itemisation

_ALWAYS_SHOWN = ("input", "output")
_CACHE_KINDS = ("cache_read", "cache_write", "cache_write_1h")


class Part(NamedTuple):
    """One model's share of a valid usage, with the tier that it falls in."""

    model: str
    listing: Listing
    tier: Tier
    tokens: list[int]
    characters: int
    calls: int
    # Of each call, and already raised to the model's minimum and step.
    duration_ns: int
    pixels: int
    multipliers: list[tuple[str, str]]
    tool_calls: list[tuple[str, int]]


class Line(NamedTuple):
    kind: str
    name: str
    quantity: Decimal | int
    price: Decimal
    dollars: Decimal


def exact_quota(catalogue: Catalogue, parts: list[Part], group_ratio: Decimal) -> Decimal:
    return product(_total(_cost(catalogue, part)[1] for part in parts), group_ratio, QUOTA_PER_DOLLAR)


class CostByOutput:
    """The charge for any count of output tokens within one tier, with all the rest worked out once."""

    def __init__(self, catalogue: Catalogue, parts: list[Part], group_ratio: Decimal) -> None:
        own, scale = parts[0], product(group_ratio, QUOTA_PER_DOLLAR)
        factor = product(scale, *(factor for _, factor in own.multipliers))
        self._base = product(_total(line.dollars for line in _metered_lines(own) if line.kind != "output"), factor)
        self._each = EXACT.scaleb(product(own.tier.prices.get("output", ZERO), factor), -6)
        self._minimum = product(_minimum(own), scale)
        tools = product(_total(line.dollars for line in _tool_lines(catalogue, own)), scale)
        self._rest = EXACT.add(tools, exact_quota(catalogue, parts[1:], group_ratio))

    def points(self, output_tokens: int) -> int:
        metered = EXACT.fma(self._each, output_tokens, self._base)
        return whole_points(EXACT.add(metered and max(metered, self._minimum), self._rest))


def itemise(catalogue: Catalogue, parts: list[Part], group_ratio: Decimal) -> Itemisation:
    """Everything but the group's name, the price version and the rounded charge."""
    own = parts[0]
    ratios = ratios_of(own.tier.prices)
    itemisation = Itemisation(
        model=own.model,
        priced_as=own.listing.name if own.listing.name != own.model else "",
        rule=describe(own.tier.rule),
        group_ratio=plain(group_ratio),
        model_ratio=ratios["model"],
        completion_ratio=ratios["completion"],
        cache_ratio=ratios["cache"],
    )
    subtotal = ZERO
    for part in parts:
        lines, dollars = _cost(catalogue, part)
        subtotal = EXACT.add(subtotal, dollars)
        for line in lines:
            _add_line(itemisation, line, "" if part is own else part.model, part.tier.prices.get("input"))
    itemisation.subtotal_dollars = six_places(subtotal)
    itemisation.total_dollars = six_places(product(subtotal, group_ratio))
    itemisation.exact_quota = plain(product(subtotal, group_ratio, QUOTA_PER_DOLLAR))
    return itemisation


def _total(amounts: Iterable[Decimal]) -> Decimal:
    return functools.reduce(EXACT.add, amounts, ZERO)


def _minimum(part: Part) -> Decimal:
    return Decimal(part.listing.model.bounds.get("minimum_charge", 0))


def _cost(catalogue: Catalogue, part: Part) -> tuple[list[Line], Decimal]:
    lines = _metered_lines(part)
    dollars = _total(line.dollars for line in lines)
    for name, factor in part.multipliers:
        dollars = product(dollars, factor)
        lines.append(Line("multiplier", name, 0, Decimal(factor), dollars))
    if 0 < dollars < (minimum := _minimum(part)):
        lines.append(Line("minimum", "", 1, minimum, EXACT.subtract(minimum, dollars)))
        dollars = minimum
    tools = _tool_lines(catalogue, part)
    return lines + tools, EXACT.add(dollars, _total(line.dollars for line in tools))


def _line(kind: str, name: str, quantity: Decimal | int, price: Decimal, per_places: int = 0) -> Line:
    return Line(kind, name, quantity, price, EXACT.scaleb(EXACT.multiply(price, quantity), -per_places))


def _tool_lines(catalogue: Catalogue, part: Part) -> list[Line]:
    return [
        _line("tool", tool, count, price, 3)
        for tool, count in part.tool_calls
        if (price := catalogue.tool_price(tool, part.model, part.listing)) is not None
    ]


def _metered_lines(part: Part) -> list[Line]:
    prices = part.tier.prices
    shown = () if "input" in part.tier.guessed else _ALWAYS_SHOWN
    lines = [
        _line(kind, "", count, prices[kind], 6)
        for kind, count in zip(TOKEN_KINDS, part.tokens, strict=True)
        if (count or kind in shown) and kind in prices
    ]
    if part.characters and part.tier.character_price is not None:
        lines.append(_line("characters", "", part.characters, part.tier.character_price, 6))
    for kind, each, places in (
        ("per_call", 1, 0),
        ("per_second", part.duration_ns, 9),
        ("per_megapixel", part.pixels, 6),
    ):
        if kind in prices:
            lines.append(_line(kind, "", EXACT.scaleb(Decimal(each * part.calls), -places), prices[kind]))
    return lines


def _add_line(itemisation: Itemisation, line: Line, model: str, input_price: Decimal | None) -> None:
    added = itemisation.lines.add(kind=line.kind, name=line.name, model=model, dollars=six_places(line.dollars))
    if line.kind == "multiplier":
        added.ratio = plain(line.price)
        return
    added.quantity, added.price = plain(Decimal(line.quantity)), plain(line.price)
    if line.kind in _CACHE_KINDS and input_price and (ratio := ratio_text(line.price, input_price)):
        added.ratio, added.input_price = ratio, plain(input_price)
