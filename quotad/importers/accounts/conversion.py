"""Converts a file's amounts into the ledger's points."""

from dataclasses import dataclass, field
from fractions import Fraction
from typing import Any

from google.protobuf.message import Message

from quotad.constants import QUOTA_PER_DOLLAR
from quotad.currency import DOLLARS, Currency, NoRate
from quotad.importers.accounts.cells import MAX_INTEGER, Stated, whole_number


@dataclass(frozen=True)
class Conversion:
    """Its methods raise ValueError, as the readers of cells do."""

    ledger: Currency = field(default_factory=Currency)
    points_of: str = ""
    """The currency of bare points, where the operator has said."""
    used: set[str] = field(default_factory=set)
    """The other currencies that it has converted from."""

    def points(self, amount: int | Stated, code: str = "") -> int:
        """`code` is the currency of bare points, where the file says."""
        if isinstance(amount, int):
            code = code or self.points_of or self._only_choice(amount)
            if code == self.ledger.code:
                return amount
            amount = Stated(Fraction(amount, QUOTA_PER_DOLLAR), code)
        try:
            quota = self.ledger.points(*amount)
        except NoRate as error:
            raise ValueError(f"is in {amount.code}, but {error}. Give one: --rate {amount.code}=NUMBER") from None
        except ValueError:
            raise ValueError("is not a whole number of points") from None
        if abs(quota) > MAX_INTEGER:
            raise ValueError("does not fit in 64 bits")
        if amount.code != self.ledger.code:
            self.used.add(amount.code)
        return quota

    def dollar_points(self, cell: Any) -> int:
        """Points that are 500,000 to the dollar, unless the operator has said otherwise."""
        return self.points(whole_number(cell), self.points_of or DOLLARS)

    def _only_choice(self, quota: int) -> str:
        if quota and self.ledger.code != DOLLARS:
            raise ValueError(f"is in points, which may be of {self.ledger.code} or {DOLLARS}. Say which: --currency")
        return self.ledger.code

    def converted(self, value: Any, code: str) -> Any:
        """A message, or a list or map of them, with every field that ends in `quota` converted in place."""
        if isinstance(value, Message):
            for descriptor, item in value.ListFields():
                if descriptor.name.endswith("quota"):
                    setattr(value, descriptor.name, self.points(item, code))
                elif descriptor.message_type:
                    self.converted(item, code)
        elif isinstance(value, list | dict):
            for item in value.values() if isinstance(value, dict) else value:
                self.converted(item, code)
        return value
