"""Pricing inside your own process, with no daemon. It runs the daemon's code, so the charges are the same."""

import time
from datetime import datetime
from pathlib import Path
from typing import Self

from quotad.pricing.book import Book
from quotad.pricing.checks import check_document
from quotad.pricing.defaults import default_document
from quotad.pricing.pricer import Pricer
from quotad.v1.itemisation_pb2 import Itemisation
from quotad.v1.provider_usage_pb2 import ProviderUsage
from quotad.v1.usage_pb2 import Usage


class PriceBook:
    """`price` and `itemise` raise quotad.refusals.Refused, with the reason that the daemon would give."""

    def __init__(self, book: Book, notes: list[str] | None = None) -> None:
        self._book = book
        self.notes = notes or []

    @classmethod
    def default(cls) -> Self:
        return cls(Book(default_document(), 0))

    @classmethod
    def load(cls, path: str | Path) -> Self:
        """Reads a price file in any form. `notes` lists what was left out or filled in. Raises PriceFileError."""
        from quotad.importers.prices.files import read_prices

        file = read_prices(path)
        return cls(Book(file.document, 0), file.notes)

    @classmethod
    def from_document(cls, document: bytes, version: int = 0) -> Self:
        """Takes what AdminService.GetPrices returns."""
        for _ in check_document(document):
            pass
        return cls(Book(document, version))

    def price(
        self,
        model: str,
        usage: Usage | ProviderUsage,
        group: str = "default",
        *,
        account_group: str = "",
        at: datetime | None = None,
    ) -> int:
        """The charge in quota points. `account_group` selects a group-for-group ratio, and `at` defaults to now."""
        return Pricer(self._book, model, group, account_group=account_group).price(_encoded(usage), _time_ms(at))

    def itemise(
        self,
        model: str,
        usage: Usage | ProviderUsage,
        group: str = "default",
        *,
        account_group: str = "",
        at: datetime | None = None,
    ) -> Itemisation:
        pricer = Pricer(self._book, model, group, account_group=account_group)
        return Itemisation.FromString(pricer.itemise(_encoded(usage), _time_ms(at)))

    def falls_back(self, model: str, usage: Usage | ProviderUsage, *, at: datetime | None = None) -> bool:
        """Whether a receipt for this usage would be marked "fallback"."""
        return Pricer(self._book, model, "default").falls_back(_encoded(usage), _time_ms(at))


def _encoded(usage: Usage | ProviderUsage) -> bytes:
    if isinstance(usage, ProviderUsage):
        from quotad.pricing.providers.reader import read_usage

        usage, _ = read_usage(usage.format, usage.json)
    return usage.SerializeToString()


def _time_ms(at: datetime | None) -> int:
    return time.time_ns() // 1_000_000 if at is None else int(at.timestamp() * 1000)
