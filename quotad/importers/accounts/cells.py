"""Values as files give them. Each reader raises ValueError, whose message says what it wanted and quotes nothing."""

import re
from datetime import UTC, datetime, timedelta
from fractions import Fraction
from typing import Any, NamedTuple

from google.protobuf.duration_pb2 import Duration
from google.protobuf.timestamp_pb2 import Timestamp

from quotad.constants import LAST_SECOND, MAX_NAME_BYTES
from quotad.currency import currency_code, split_amount
from quotad.times import duration_ms
from quotad.v1.account_pb2 import Period, PeriodUnit

MAX_INTEGER = 2**63 - 1

_GROUPED = r"[0-9]{1,19}|[1-9][0-9]{0,2}(?:[,\s'\u2019_][0-9]{3}){1,6}"
# 1.234 could be a thousand or a fraction, so it is not a whole number.
_WHOLE = re.compile(rf"({_GROUPED}|[1-9][0-9]{{0,2}}(?:\.[0-9]{{3}}){{2,6}})(?:[.,]00?)?")
_UNITS = re.compile(rf"({_GROUPED})(\.[0-9]{{1,20}})?")
_SCIENTIFIC = re.compile(r"[0-9](?:[.,]([0-9]{1,30}))?[eE]\+?([0-9]{1,2})")
_FLAGS = dict.fromkeys(["true", "t", "yes", "y", "1", "1.0"], True)
_FLAGS |= dict.fromkeys(["false", "f", "no", "n", "0", "0.0"], False)
_DECIMAL = re.compile(r"[0-9]{1,19}(\.[0-9]{1,40})?([eE][-+]?[0-9]{1,2})?|[1-9][0-9]{0,2}(,[0-9]{3})+\.[0-9]{1,20}")
_TOTAL_LABELS = ("total", "totals", "subtotal", "grand total", "sum", "合计", "总计")
_PERIOD_UNITS = {unit: PeriodUnit.Value(f"PERIOD_UNIT_{unit.upper()}") for unit in ("day", "week", "month")}
_EPOCH = datetime.fromtimestamp(0, UTC)


class Stated(NamedTuple):
    """An amount of money that names its currency."""

    units: Fraction
    code: str


def text(value: Any) -> str:
    if type(value) is int:
        return str(value)
    if not isinstance(value, str) or not (value.isascii() or value == value.encode(errors="replace").decode()):
        raise ValueError("is not text")
    return value


def label(value: Any) -> str:
    """A customer may have typed it, so it is made to fit and never refused."""
    printable = re.sub("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]", " ", text(value))
    return printable.encode()[:MAX_NAME_BYTES].decode(errors="ignore").strip()


def whole_number(value: Any, wanted: str = "a whole number") -> int:
    if type(value) is str:
        value = int(value) if value.isdecimal() and len(value) < 20 else _formatted(*_signed(value))
    if type(value) is not int:
        raise ValueError(f"is not {wanted}")
    if abs(value) > MAX_INTEGER:
        raise ValueError("does not fit in 64 bits")
    return value


def amount(value: Any) -> int | Stated:
    """Points, or money as $5, 5usd or 100cny."""
    if type(value) is str and not value.isdecimal():
        sign, cell = _signed(value)
        number, code = split_amount(cell)
        if code and _UNITS.fullmatch(number):
            return Stated(sign * Fraction(re.sub("[^0-9.]", "", number)), code)
    return whole_number(value, "a whole number of points, or money such as $5.25")


def decimal(value: Any) -> Fraction:
    """Dollars, where the column says so."""
    sign, cell = _signed(str(value))
    number, code = split_amount(cell)
    number = re.sub(r"^([0-9]+),([0-9]{1,2})$", r"\1.\2", number)
    if code not in ("", "USD") or not _DECIMAL.fullmatch(number):
        raise ValueError("is not a number of dollars such as 1250.50")
    return sign * Fraction(number.replace(",", ""))


def period(value: Any, time_zone: str = "") -> Period:
    if (name := text(value).lower()) in _PERIOD_UNITS:
        return Period(unit=_PERIOD_UNITS[name], time_zone=time_zone)
    try:
        return Period(every=_duration(duration_ms(name)), time_zone=time_zone)
    except ValueError:
        raise ValueError("is not day, week, month, total or a duration such as 30d") from None


def _duration(length_ms: int) -> Duration:
    return Duration(seconds=length_ms // 1000, nanos=length_ms % 1000 * 1_000_000)


def is_total_label(value: Any) -> bool:
    return isinstance(value, str) and value.lower().rstrip(":") in _TOTAL_LABELS


def currency(value: Any) -> str:
    try:
        return currency_code(value)
    except ValueError:
        raise ValueError("is not three letters, such as USD") from None


def _signed(cell: str) -> tuple[int, str]:
    cell = cell.strip()
    if cell.startswith(("-", "\u2212", "+")):
        return 1 if cell[0] == "+" else -1, cell[1:]
    return (-1, cell[1:-1]) if cell.startswith("(") and cell.endswith(")") else (1, cell)


def _formatted(sign: int, cell: str) -> int | None:
    if match := _WHOLE.fullmatch(cell):
        return sign * int(re.sub("[^0-9]", "", match[1]))
    if not (match := _SCIENTIFIC.fullmatch(cell)):
        return None
    if len(match[1] or "") < int(match[2]):
        raise ValueError("has an exponent, and may have lost digits: format the column as plain numbers")
    exact = Fraction(cell.replace(",", "."))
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


def seconds(value: Any) -> int:
    if not 0 <= (since_epoch := whole_number(value, "a time in seconds since 1970")) <= LAST_SECOND:
        raise ValueError("is not a time in seconds since 1970")
    return since_epoch


def comma_separated(value: Any) -> list[str]:
    return [item.strip() for item in text(value).split(",") if item.strip()]
