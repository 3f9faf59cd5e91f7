"""A ledger's currency, and amounts in others. Nothing is converted but at a rate that the operator gave."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from fractions import Fraction

from quotad.constants import QUOTA_PER_DOLLAR

DOLLARS = "USD"
_CODE = re.compile("[A-Za-z]{3}")
_RATE = re.compile(r"([0-9]{1,15}(?:\.[0-9]{1,20})?) ?([A-Za-z]{3})?")


class NoRate(ValueError):
    pass


def currency_code(text: object) -> str:
    """Like the others here, raises ValueError."""
    if not isinstance(text, str) or not _CODE.fullmatch(text):
        raise ValueError(f"{str(text)[:20]!r} is not a currency: give its three letters, such as USD or CNY")
    return text.upper()


@dataclass(frozen=True)
class Currency:
    code: str = DOLLARS
    rates: Mapping[str, str] = field(default_factory=dict)
    """What one unit of another currency is worth in this one, as decimal text."""

    def rate_of(self, other: str) -> str:
        if other != self.code and other not in self.rates:
            raise NoRate(f"the ledger is in {self.code}, and has no rate for {other}")
        return self.rates.get(other, "1")

    def points(self, units: Fraction, code: str) -> int:
        """An amount in its own currency must be whole points. Any other is rounded to the nearest."""
        exact = units * Fraction(self.rate_of(code)) * QUOTA_PER_DOLLAR
        if code == self.code and exact.denominator != 1:
            raise ValueError(f"one point is 0.000002 {code}, and this is not a whole number of them")
        return round(exact)

    def with_rates(self, given: Iterable[tuple[str, str]]) -> "Currency":
        """Each is a currency, and its worth as "7.1" or "7.1 CNY"."""
        rates = dict(self.rates)
        for other, worth in given:
            other, match = currency_code(other), _RATE.fullmatch(worth.strip())
            if not match or not Fraction(match[1]):
                raise ValueError(f"the rate of {other} is {worth[:40]!r}, and must be a number above zero")
            if other == self.code or (match[2] or self.code).upper() != self.code:
                raise ValueError(
                    f"the ledger is in {self.code}, so a rate is what another currency is worth in {self.code}, "
                    f"and not {other} = {worth}"
                )
            whole, _, places = match[1].partition(".")
            rates[other] = f"{int(whole)}.{places}".rstrip("0").rstrip(".")
        return Currency(self.code, rates)


@dataclass(frozen=True)
class Exchange:
    """What a price file is read into."""

    code: str = ""
    """The ledger's currency. Empty where there is no ledger, and the file's own stands."""
    given: Sequence[tuple[str, str]] = ()
    """Rates, as `Currency.with_rates` takes them. They outrank the file's."""
    recorded: Mapping[str, str] = field(default_factory=dict)
    """The rates of the current price version. The file's outrank them."""


def split_amount(text: str) -> tuple[str, str]:
    """The number and currency of "$5", "5usd" or "5 CNY". The currency is empty if the text names none."""
    if text.startswith("$"):
        return text[1:].removeprefix(" "), DOLLARS
    return (text[:-3].removesuffix(" "), text[-3:].upper()) if _CODE.fullmatch(text[-3:]) else (text, "")
