"""Exact decimals: reading them, multiplying them without rounding, and writing them one way."""

import decimal
import functools
import re
from decimal import Decimal
from fractions import Fraction

MAX_WHOLE_DIGITS = 15
MAX_PLACES = 60

# Sums and products are never rounded in this context. Do not divide in it.
EXACT = decimal.Context(prec=decimal.MAX_PREC, Emax=decimal.MAX_EMAX, Emin=decimal.MIN_EMIN)
ZERO, ONE = Decimal(0), Decimal(1)

_NUMBER = re.compile(r"[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]{1,4})?")
_MAX_TEXT = 100


def parse_ratio(text: str) -> str:
    """The canonical text of a ratio or price: "0.50" and "5e-1" give "0.5". Raises ValueError with the reason."""
    if len(text) > _MAX_TEXT or not _NUMBER.fullmatch(text):
        raise ValueError(f"{text[:_MAX_TEXT]!r} is not a decimal number")
    return _canonical(text)


@functools.lru_cache(maxsize=4096)  # A large table repeats few prices.
def _canonical(text: str) -> str:
    return bounded_text(Decimal(text))


def bounded_text(number: Decimal) -> str:
    """As `parse_ratio`, for a number that has been read already."""
    if not number.is_finite():
        raise ValueError(f"{number} is not a finite number")
    if not number:
        return "0"
    if number < 0:
        raise ValueError(f"{number:.20} is negative")
    if number.adjusted() >= MAX_WHOLE_DIGITS:
        raise ValueError(f"{number:.20} has over {MAX_WHOLE_DIGITS} digits before the point")
    if number.adjusted() < -MAX_PLACES or len((text := plain(number)).partition(".")[2]) > MAX_PLACES:
        raise ValueError(f"{number:.20} has over {MAX_PLACES} decimal places")
    return text


def plain(number: Decimal) -> str:
    """Every digit, with no exponent and no trailing zeros."""
    return format(EXACT.normalize(number), "f")


def points_text(picos: int) -> str:
    return plain(EXACT.scaleb(Decimal(picos), -12))


def six_places(dollars: Decimal) -> str:
    return format(dollars.quantize(Decimal("0.000001"), decimal.ROUND_HALF_UP, EXACT), "f")


def product(first: Decimal | str, *factors: Decimal | str | int) -> Decimal:
    result = Decimal(first)
    for factor in factors:
        result = EXACT.multiply(result, Decimal(factor))
    return result


def finite_decimal(number: Fraction) -> Decimal | None:
    """The same number, or None if its digits never end."""
    places = number.denominator.bit_length()
    scaled, remainder = divmod(number.numerator * 10**places, number.denominator)
    return None if remainder else EXACT.normalize(EXACT.scaleb(Decimal(scaled), -places))


def quotient(dividend: Decimal | None, divisor: Decimal | None) -> Decimal | None:
    """The exact quotient, or None if there is none."""
    return None if dividend is None or not divisor else finite_decimal(Fraction(dividend) / Fraction(divisor))


def ratio_text(price: Decimal | None, base: Decimal | None) -> str:
    ratio = quotient(price, base)
    return "" if ratio is None else plain(ratio)


def whole_points(exact_quota: Decimal) -> int:
    """The one rounding of a charge: half up, and at least 1 for a cost above zero."""
    return max(int(exact_quota.to_integral_value(decimal.ROUND_HALF_UP, EXACT)), 1) if exact_quota else 0
