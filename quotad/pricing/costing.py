"""The exact cost of a usage, as lines. It settles what the kernel cannot, and is the source of every itemisation."""

from decimal import Decimal
from typing import NamedTuple

from quotad.constants import QUOTA_PER_DOLLAR
from quotad.pricing.catalogue import Catalogue, Listing
from quotad.pricing.decimals import EXACT, ZERO, plain, product, ratio_text, six_places
from quotad.pricing.kinds import TOKEN_KINDS
from quotad.pricing.tiers import Tier, describe, ratios_of
from quotad.refusals import Refused
from quotad.v1.itemisation_pb2 import Itemisation

_ALWAYS_SHOWN = ("input", "output")
_CACHE_KINDS = ("cache_read", "cache_write", "cache_write_1h")


class Part(NamedTuple):
    """One model's share of a valid usage, with the tier that it falls in."""

    model: str
    listing: Listing
    tier: Tier
    tokens: list[int]
    calls: int
    duration_ns: int
    multipliers: list[tuple[str, str]]
    tool_calls: list[tuple[str, int]]


class Line(NamedTuple):
    kind: str
    name: str
    quantity: Decimal | int
    price: Decimal
    dollars: Decimal


def exact_quota(catalogue: Catalogue, parts: list[Part], group_ratio: Decimal) -> Decimal:
    dollars = ZERO
    for part in parts:
        dollars = EXACT.add(dollars, _cost(catalogue, part)[1])
    return product(dollars, group_ratio, QUOTA_PER_DOLLAR)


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


def _cost(catalogue: Catalogue, part: Part) -> tuple[list[Line], Decimal]:
    lines = _metered_lines(part)
    dollars = ZERO
    for line in lines:
        dollars = EXACT.add(dollars, line.dollars)
    for name, factor in part.multipliers:
        dollars = product(dollars, factor)
        lines.append(Line("multiplier", name, 0, Decimal(factor), dollars))
    for tool, count in part.tool_calls:
        price = catalogue.tool_price(tool, part.model, part.listing)
        if price is None:
            raise Refused("UNPRICED_USAGE", f'model "{part.model}" has no price for the tool "{tool}"')
        lines.append(Line("tool", tool, count, price, EXACT.scaleb(EXACT.multiply(price, count), -3)))
        dollars = EXACT.add(dollars, lines[-1].dollars)
    return lines, dollars


def _metered_lines(part: Part) -> list[Line]:
    prices = part.tier.prices
    lines = [
        Line(kind, "", count, prices[kind], EXACT.scaleb(EXACT.multiply(prices[kind], count), -6))
        for kind, count in zip(TOKEN_KINDS, part.tokens, strict=True)
        if (count or kind in _ALWAYS_SHOWN) and kind in prices
    ]
    if "per_call" in prices:
        lines.append(Line("per_call", "", part.calls, prices["per_call"], product(prices["per_call"], part.calls)))
    if "per_second" in prices:
        seconds = EXACT.scaleb(Decimal(part.duration_ns * part.calls), -9)
        lines.append(Line("per_second", "", seconds, prices["per_second"], product(prices["per_second"], seconds)))
    return lines


def _add_line(itemisation: Itemisation, line: Line, model: str, input_price: Decimal | None) -> None:
    added = itemisation.lines.add(kind=line.kind, name=line.name, model=model, dollars=six_places(line.dollars))
    if line.kind == "multiplier":
        added.ratio = plain(line.price)
        return
    added.quantity, added.price = plain(Decimal(line.quantity)), plain(line.price)
    if line.kind in _CACHE_KINDS and input_price and (ratio := ratio_text(line.price, input_price)):
        added.ratio, added.input_price = ratio, plain(input_price)
