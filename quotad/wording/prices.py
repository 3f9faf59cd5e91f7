"""Prices and ratios as people read them. Charges, exports and JSON keep every digit."""

from decimal import Context, Decimal

_SHOWN = Context(prec=9)


def shown(number: Decimal | str) -> str:
    """Nine significant digits, which drops the tail that floating point leaves on an imported ratio."""
    exact = Decimal(number)
    rounded = _SHOWN.plus(exact) if exact.adjusted() < _SHOWN.prec else exact.to_integral_value()
    text = format(rounded, "f")
    return text.rstrip("0").rstrip(".") if "." in text else text
