"""Values as files give them. Each reader raises ValueError, whose message says what it wanted and quotes nothing."""

import re
from datetime import UTC, datetime, timedelta
from fractions import Fraction
from typing import Any

from google.protobuf.timestamp_pb2 import Timestamp

from quotad.constants import QUOTA_PER_DOLLAR

MAX_INTEGER = 2**63 - 1

_GROUPED = r"[0-9]{1,19}|[1-9][0-9]{0,2}(?:[,\s'\u2019_][0-9]{3}){1,6}"
# 1.234 could be a thousand or a fraction, so it is not a whole number.
_WHOLE = re.compile(rf"({_GROUPED}|[1-9][0-9]{{0,2}}(?:\.[0-9]{{3}}){{2,6}})(?:[.,]00?)?")
_DOLLARS = re.compile(rf"\$ ?({_GROUPED})(\.[0-9]{{1,20}})?|({_GROUPED})(\.[0-9]{{1,20}})? ?usd", re.IGNORECASE)
_SCIENTIFIC = re.compile(r"[0-9](?:[.,]([0-9]{1,30}))?[eE]\+?([0-9]{1,2})")
_FLAGS = dict.fromkeys(["true", "t", "yes", "y", "1", "1.0"], True)
_FLAGS |= dict.fromkeys(["false", "f", "no", "n", "0", "0.0"], False)
_EPOCH = datetime.fromtimestamp(0, UTC)


def text(value: Any) -> str:
    if type(value) is int:
        return str(value)
    if not isinstance(value, str) or not (value.isascii() or value == value.encode(errors="replace").decode()):
        raise ValueError("is not text")
    return value


def whole_number(value: Any) -> int:
    return _number(value, in_dollars_too=False)


def amount(value: Any) -> int:
    """Points, or dollars as $5 or 5usd."""
    return _number(value, in_dollars_too=True)


def _number(value: Any, in_dollars_too: bool) -> int:
    if type(value) is str:
        value = int(value) if value.isdecimal() and len(value) < 20 else _formatted(value.strip(), in_dollars_too)
    if type(value) is not int:
        raise ValueError("is not a whole number" + " of points, or dollars such as $5.25" * in_dollars_too)
    if abs(value) > MAX_INTEGER:
        raise ValueError("does not fit in 64 bits")
    return value


def _formatted(cell: str, in_dollars_too: bool) -> int | None:
    sign = 1
    if cell.startswith(("-", "\u2212", "+")):
        sign, cell = 1 if cell[0] == "+" else -1, cell[1:]
    elif cell.startswith("(") and cell.endswith(")"):
        sign, cell = -1, cell[1:-1]
    if match := _WHOLE.fullmatch(cell):
        return sign * int(re.sub("[^0-9]", "", match[1]))
    if match := _SCIENTIFIC.fullmatch(cell):
        if len(match[1] or "") < int(match[2]):
            raise ValueError("has an exponent, and may have lost digits: format the column as plain numbers")
        exact = Fraction(cell.replace(",", "."))
    elif in_dollars_too and _DOLLARS.fullmatch(cell):
        exact = Fraction(re.sub("[^0-9.]", "", cell)) * QUOTA_PER_DOLLAR
    else:
        return None
    return sign * int(exact) if exact.denominator == 1 else None


def flag(value: Any) -> bool:
    if type(value) is bool:
        return value
    if (meaning := _FLAGS.get(str(value).strip().lower())) is None:
        raise ValueError("is neither true nor false")
    return meaning


def time(value: Any) -> Timestamp:
    try:
        moment = datetime.fromisoformat(re.sub(r"^(\d{4})/(\d\d)/", r"\1-\2-", text(value)).removesuffix(" UTC"))
    except ValueError:
        raise ValueError("is not a time such as 2030-01-31 or 2030-01-31T12:00:00+01:00") from None
    since_epoch = moment.replace(tzinfo=moment.tzinfo or UTC) - _EPOCH
    return Timestamp(seconds=since_epoch // timedelta(seconds=1), nanos=since_epoch.microseconds * 1000)


def comma_separated(value: Any) -> list[str]:
    return [item.strip() for item in text(value).split(",") if item.strip()]
