"""Finds what a price book would sell below cost."""

from collections.abc import Iterator
from dataclasses import dataclass
from decimal import Decimal
from fractions import Fraction
from math import inf
from typing import NamedTuple

from quotad.pricing import schema
from quotad.pricing.catalogue import Catalogue, Listing
from quotad.pricing.changes import group_ratios
from quotad.pricing.decimals import ZERO
from quotad.pricing.tiers import Prices, conditions


@dataclass(frozen=True)
class Loss:
    channel: str
    group: str
    ratio: str
    # {model: the price that is furthest below its cost}
    models: dict[str, str]


class _BreakEven(NamedTuple):
    """The least group ratio at which every price of a model covers its cost, and the price that sets it."""

    ratio: Fraction | float
    price: str


def losses(document: bytes) -> Iterator[Loss]:
    """A stated cost or a negotiated ratio is not in the book, so only an alert can tell of those."""
    sold = Catalogue(document)
    groups = group_ratios(sold.outline)
    for name, channel in sold.outline.channels.items():
        limits = dict(_break_evens(sold, channel))
        by_ratio = {
            ratio: {model: limit.price for model, limit in limits.items() if exact < limit.ratio}
            for ratio, exact in {ratio: Fraction(ratio) for ratio in groups.values()}.items()
        }
        yield from (Loss(name, group, ratio, by_ratio[ratio]) for group, ratio in groups.items() if by_ratio[ratio])


def _break_evens(sold: Catalogue, channel: schema.RawChannel) -> Iterator[tuple[str, _BreakEven]]:
    bought = Catalogue(schema.encode_outline(schema.purchase_book(sold.outline, channel)))
    at_ratio = _BreakEven(Fraction(channel.cost_ratio or 0), "every price")
    for model in sorted(sold.outline.models.keys() | channel.models.keys()):
        listing = sold.find(model)
        if listing is None:
            continue
        if own := bought.find(model) or bought.find(listing.name):
            yield model, max(_comparisons(listing, own), default=_BreakEven(0, ""), key=lambda limit: limit.ratio)
        elif any(any(tier.prices.values()) for tier in listing.tiers):
            yield model, at_ratio


def _comparisons(sold: Listing, bought: Listing) -> Iterator[_BreakEven]:
    """A rule meets the other side's rule with the same conditions, or else its standard prices."""
    prices, costs = ({conditions(tier.rule): tier.prices for tier in side.tiers[::-1]} for side in (sold, bought))
    for when in prices | costs:
        for kind, ratio in _ratios(prices.get(when, prices[""]), costs.get(when, costs[""])):
            yield _BreakEven(ratio, f"{kind}, {when}" if when else kind)
    yield from (_BreakEven(ratio, kind) for kind, ratio in _ratios(_tools(sold), _tools(bought)))


def _tools(listing: Listing) -> Prices:
    return {f"tools.{tool}": Decimal(price) for tool, price in listing.model.tools.items()}


def _ratios(prices: Prices, costs: Prices) -> Iterator[tuple[str, Fraction | float]]:
    """A kind with no price is refused and so loses nothing, unless a price by the unit covers it."""
    by_unit = not prices.keys().isdisjoint(schema.UNIT_KINDS)
    for kind, cost in costs.items():
        if cost and (kind in prices or by_unit or kind in schema.UNIT_KINDS):
            price = prices.get(kind, ZERO)
            yield kind, Fraction(cost) / Fraction(price) if price else inf
