"""The pricing page: cards, searched and sorted here a page at a time, and the calculator."""

import asyncio
from datetime import timedelta
from decimal import Decimal
from typing import Any

from quotad.console.visit import CALL_TIMEOUT_S, Json, Visit
from quotad.pricing import PriceBook
from quotad.pricing.book import Book
from quotad.pricing.catalogue import Catalogue, Listing
from quotad.pricing.decimals import product
from quotad.pricing.kinds import TOKEN_KINDS
from quotad.pricing.tiers import Prices, describe, ratios_of
from quotad.refusals import invalid
from quotad.v1.admin_pb2 import GetPricesRequest
from quotad.v1.usage_pb2 import Usage
from quotad.wording.itemisation import label_of, worded
from quotad.wording.prices import shown
from quotad.wording.values import printable

PAGE_SIZE = 48
MAX_SEARCH_WORDS = 8
MAX_SECONDS = 10**9
_MAIN_KINDS = ("input", "cache_read", "output")
_UNIT_LABELS = {"per_call": "Each call", "per_second": "Each second", "per_megapixel": "Each megapixel"}
_SORTS = ("name", "input", "-input", "output", "-output")


class _Prices:
    """One version of the price book, read in full."""

    def __init__(self, document: bytes, version: int) -> None:
        self.catalogue = catalogue = Catalogue(document)
        self.version = version
        self.book = PriceBook(Book(document, version))
        self.groups = catalogue.outline.groups
        names = sorted(catalogue.outline.models, key=str.casefold)
        self.listings = {name: listing for name in names if (listing := catalogue.find(name))}

    def matching(self, search: str, sort: str) -> list[tuple[str, Listing]]:
        """A name that has no entry of its own is found too, if a pattern prices it."""
        found = [(name, self.listings[name]) for name in self._names(search, sort)]
        if not found and (listing := self.catalogue.find(search)):
            return [(search, listing)]
        return found

    def _names(self, search: str, sort: str) -> list[str]:
        words = search.casefold().split()[:MAX_SEARCH_WORDS]
        names = [name for name in self.listings if all(word in name.casefold() for word in words)]
        if sort == "name":
            return sorted(names, key=lambda name: name != search)
        prices = {name: self.listings[name].tiers[-1].prices.get(sort.removeprefix("-")) for name in names}
        priced = {name: price for name, price in prices.items() if price is not None}
        in_order = sorted(priced, key=priced.__getitem__, reverse=sort.startswith("-"))
        return in_order + [name for name in names if name not in priced]


class Pricing:
    """It reads as the local admin, since the page may be public. Prices are the same for every token."""

    def __init__(self, local_admin: Any) -> None:
        self._admin = local_admin
        self._loaded: _Prices | None = None
        self._loading = asyncio.Lock()

    async def models(self, visit: Visit) -> Json:
        prices, group = await self._current(visit), visit.query.get("group") or "default"
        if group not in prices.groups:
            raise invalid(f'unknown group "{group[:80]}"')
        found, start = prices.matching(visit.text("search"), visit.choice("sort", *_SORTS)), visit.count("page")
        return {
            "version": str(prices.version),
            "groups": list(prices.groups.items()),
            "total": len(found),
            "cards": [_card(*model, prices.groups[group]) for model in found[start:][:PAGE_SIZE]],
            "next_page": str(start + PAGE_SIZE) if start + PAGE_SIZE < len(found) else "",
        }

    async def quote(self, visit: Visit) -> Json:
        usage = Usage(calls=visit.count("calls"), characters=visit.count("characters"), pixels=visit.count("pixels"))
        for kind in TOKEN_KINDS:
            setattr(usage, f"{kind}_tokens", visit.count(kind))
        if (seconds := visit.count("seconds")) > MAX_SECONDS:
            raise invalid(f"seconds: at most {MAX_SECONDS:,}")
        if seconds:
            usage.duration.FromTimedelta(timedelta(seconds=seconds))
        book = (await self._current(visit)).book
        return worded(
            book.itemise(visit.query.get("model", ""), usage, visit.query.get("group") or "default")
        )._asdict()

    async def _current(self, visit: Visit) -> _Prices:
        async with self._loading:
            if self._loaded is None or self._loaded.version < visit.visitor.price_version:
                got = await self._admin.GetPrices(GetPricesRequest(), timeout=CALL_TIMEOUT_S)
                self._loaded = await asyncio.to_thread(_Prices, got.document, got.version.version)
            return self._loaded


def _card(name: str, listing: Listing, group_ratio: str) -> Json:
    *rules, standard = listing.tiers
    prices = standard.prices
    main = [kind for kind in (*_MAIN_KINDS, "characters", *_UNIT_LABELS) if kind in prices]
    # A kind that merely takes the price of input or output is not worth a line.
    others = [kind for kind in TOKEN_KINDS if kind in prices and kind not in main and _stands_out(kind, prices)]
    more = [("Other tokens", _lines(others, prices, group_ratio))] if others else []
    for tier in rules:
        kinds = [kind for kind in (*main, *others) if kind in tier.prices]
        more.append((f"Rule: {printable(describe(tier.rule))}", _lines(kinds, tier.prices, group_ratio)))
    return {
        "name": name,
        "title": printable(name),
        "priced_as": printable(listing.name) if listing.name != name else "",
        "prices": _lines(main, prices, group_ratio),
        "ratios": [
            *((kind.capitalize(), ratio and shown(ratio)) for kind, ratio in ratios_of(prices).items()),
            ("Group", group_ratio),
        ],
        "more": more,
        "fields": [
            (_field_of(kind), "Pixels" if kind == "per_megapixel" else label_of(kind)) for kind in (*main, *others)
        ],
    }


def _stands_out(kind: str, prices: Prices) -> bool:
    return prices[kind] not in [prices.get(main) for main in _MAIN_KINDS]


def _field_of(kind: str) -> str:
    return {"per_call": "calls", "per_second": "seconds", "per_megapixel": "pixels"}.get(kind, kind)


def _lines(kinds: list[str], prices: Prices, group_ratio: str) -> list[tuple[str, str, str]]:
    return [
        (
            _UNIT_LABELS.get(kind) or label_of(kind),
            _dollars(product(prices[kind], group_ratio)),
            "" if kind in _UNIT_LABELS else "/ 1M",
        )
        for kind in kinds
    ]


def _dollars(price: Decimal) -> str:
    whole, _, places = shown(price).partition(".")
    return f"${int(whole):,}.{places:0<2}"
