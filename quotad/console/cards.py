"""The pricing page: a card for each model, at the prices in force now, and the calculator."""

import time
from decimal import Decimal
from typing import Any

import msgspec
from google.protobuf import json_format

from quotad.console.link import Question
from quotad.pricing.book import Book
from quotad.pricing.catalogue import Catalogue, Listing
from quotad.pricing.decimals import product
from quotad.pricing.patterns import first_match
from quotad.pricing.pricer import Pricer
from quotad.pricing.schema import PRICE_KINDS, SERVICE_TIERS, UNIT_KINDS
from quotad.pricing.tiers import Prices, Tier, ratio_terms, stated_prices
from quotad.refusals import invalid
from quotad.v1.itemisation_pb2 import Itemisation
from quotad.v1.usage_pb2 import Usage
from quotad.wording.prices import shown

MOST_CARDS = 960
MAX_SEARCH_WORDS = 8
_MAIN_KINDS = ("input", "cache_read", "output", "characters", *UNIT_KINDS)
_SORTS = ("name", "input", "-input", "output", "-output")

Json = dict[str, Any]


class PriceList:
    """One version of the price book, read in full."""

    def __init__(self, document: bytes, version: int) -> None:
        self.book = Book(document, version)
        self.catalogue = Catalogue(document)
        names = sorted(self.catalogue.outline.models, key=str.casefold)
        self.listings = {name: listing for name in names if (listing := self.catalogue.find(name))}


class _Offer:
    """The prices as they stand now for one group, and perhaps one account."""

    def __init__(self, prices: PriceList, question: Question) -> None:
        outline = prices.catalogue.outline
        self.prices, self.now_ms = prices, time.time_ns() // 1_000_000
        self.group = question.values.get("group") or question.group
        self._own_groups = outline.group_for_group.get(question.wallet_group, {})
        self.groups = {name: self._own_groups.get(name, ratio) for name, ratio in outline.groups.items()}
        self._patterns = [pattern.encode() for pattern, _ in question.negotiated]
        self._negotiated = dict(reversed(question.negotiated))

    def own_ratio(self, model: str) -> str:
        """Empty where the group's applies."""
        pattern = first_match(self._patterns, model)
        return self._own_groups.get(self.group, "") if pattern is None else self._negotiated[pattern]

    def ratio(self, model: str) -> str:
        return self.own_ratio(model) or self.groups[self.group]

    def in_force(self, listing: Listing) -> Tier:
        """The tier of a short text request."""
        minute = self.now_ms // 60_000
        return next(
            tier
            for tier in listing.tiers
            if tier.rule.service_tier in (None, "standard")
            and (tier.rule.context_above, tier.rule.output_above) == (None, None)
            and not (tier.rule.uses or tier.rule.options)
            and (tier.schedule is None or tier.schedule.includes(minute))
        )

    def matching(self, search: str, sort: str) -> list[tuple[str, Listing]]:
        """A name that has no entry of its own is found too, if a pattern prices it."""
        words = search.casefold().split()[:MAX_SEARCH_WORDS]
        found = [entry for entry in self.prices.listings.items() if all(word in entry[0].casefold() for word in words)]
        if not found and (listing := self.prices.catalogue.find(search)):
            return [(search, listing)]

        def place(entry: tuple[str, Listing]) -> tuple[bool, Decimal]:
            price = self.in_force(entry[1]).prices.get(sort.removeprefix("-"))
            return price is None, product(price or "0", self.ratio(entry[0]), -1 if sort.startswith("-") else 1)

        return sorted(found, key=(lambda entry: entry[0] != search) if sort == "name" else place)


def models(prices: PriceList, question: Question) -> Json:
    offer, values = _Offer(prices, question), question.values
    sort, count = values.get("sort", "name"), values.get("count", "48")
    if sort not in _SORTS:
        raise invalid(f"sort must be one of {', '.join(_SORTS)}")
    if not (count.isascii() and count.isdigit() and len(count) < 10):
        raise invalid("count must be a whole number")
    found = offer.matching(values.get("search", "").strip(), sort) if offer.group in offer.groups else []
    return {
        "version": prices.book.version,
        "group": offer.group,
        "groups": list(offer.groups.items()),
        "total": len(found),
        "cards": [_card(offer, *model) for model in found[: min(int(count), MOST_CARDS)]],
        "more": int(count) < min(len(found), MOST_CARDS),
    }


def quote(prices: PriceList, question: Question) -> Json:
    offer, model = _Offer(prices, question), question.values.get("model", "")
    try:
        usage = json_format.Parse(question.values.get("usage", "{}"), Usage())
    except json_format.ParseError as error:
        raise invalid(str(error)) from None
    pricer = Pricer(prices.book, model, offer.group, offer.own_ratio(model))
    itemisation = Itemisation.FromString(pricer.itemise(usage.SerializeToString(), offer.now_ms))
    return json_format.MessageToDict(
        itemisation, always_print_fields_with_no_presence=True, preserving_proto_field_name=True
    )


def _card(offer: _Offer, name: str, listing: Listing) -> Json:
    current, ratio = offer.in_force(listing), offer.ratio(name)
    kinds = _priced_kinds(listing)
    options: dict[str, set[str]] = {}
    for tier in listing.tiers:
        for option, value in tier.rule.options.items():
            options.setdefault(option, set()).add(value)

    def lines(tier: Tier, wanted: list[str]) -> list[tuple[str, str]]:
        return [(kind, shown(product(tier.prices[kind], ratio))) for kind in wanted if kind in tier.prices]

    tools = offer.prices.catalogue.tool_prices(name, listing)
    used = {kind for tier in listing.tiers for kind in tier.rule.uses}
    return {
        "name": name,
        "priced_as": listing.name if listing.name != name else "",
        "rule": _conditions(current),
        "prices": lines(current, [kind for kind in kinds if kind in _MAIN_KINDS]),
        "other_prices": lines(current, [kind for kind in kinds if kind not in _MAIN_KINDS]),
        "other_tiers": [
            {"rule": _conditions(tier), "prices": lines(tier, kinds)} for tier in listing.tiers if tier is not current
        ],
        "tools": [(tool, shown(product(price, ratio))) for tool, price in tools.items()],
        "bounds": [
            (kind, shown(product(bound, ratio if kind == "minimum_charge" else 1)))
            for kind, bound in listing.model.bounds.items()
        ],
        "ratios": _ratios(current.prices),
        "group_ratio": ratio,
        "negotiated": bool(offer.own_ratio(name)),
        "counts": list(dict.fromkeys([*(kind.replace("per_megapixel", "pixels") for kind in kinds), *sorted(used)])),
        "service_tiers": SERVICE_TIERS,
        "options": {option: sorted(values) for option, values in options.items()},
    }


def _priced_kinds(listing: Listing) -> list[str]:
    """One that only takes the price of another is not worth a line."""
    own = {*stated_prices(listing.model), *(kind for rule in listing.model.rules for kind in rule.prices)}
    own |= listing.tiers[-1].prices.keys() & {*_MAIN_KINDS, *["cache_write_1h"] * ("cache_write" in own)}
    return [kind for kind in PRICE_KINDS if kind in own]


def _conditions(tier: Tier) -> Json:
    return {name: value for name, value in msgspec.to_builtins(tier.rule).items() if name != "prices"}


def _ratios(prices: Prices) -> Json:
    return {name: _ratio(price, of) for name, (price, of) in ratio_terms(prices).items() if price is not None and of}


def _ratio(price: Decimal, base: Decimal) -> Json:
    """Of the prices as they are shown, so that an imported ratio reads as it was meant."""
    ratio = Decimal(shown(price)) / Decimal(shown(base))
    is_exact = Decimal(shown(ratio)) == ratio
    return {"ratio": shown(ratio if is_exact else f"{ratio:.4g}"), "exact": is_exact}
