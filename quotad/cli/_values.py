"""Amounts, durations and times, as people type them and as they are shown."""

import re
from datetime import UTC, datetime, timedelta, tzinfo
from fractions import Fraction
from typing import Any

import click

from quotad.wording.values import QUOTA_PER_DOLLAR as QUOTA_PER_DOLLAR
from quotad.wording.values import UNLIMITED as UNLIMITED
from quotad.wording.values import dollars as dollars
from quotad.wording.values import money as money

_DIGITS = r"[0-9]+(?:_[0-9]+)*"
_AMOUNT = re.compile(
    rf"(?P<points>{_DIGITS})|\$(?P<before>{_DIGITS}(?:\.[0-9]+)?)|(?P<after>{_DIGITS}(?:\.[0-9]+)?) ?usd"
)
_UNIT_MS = {"ms": 1, "s": 1000, "m": 60_000, "h": 3_600_000, "d": 86_400_000}
_DURATION_PART = re.compile(r"([0-9]{1,12})(ms|s|m|h|d)")


class Amount(click.ParamType[int]):
    """Quota points, or dollars as 5usd or $5."""

    name = "amount"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> int:
        match = _AMOUNT.fullmatch(str(value).strip().lower()[:100])
        if not match:
            self.fail(f"{value!r} is not an amount. Give whole quota points, or dollars as 5usd or '$5'.")
        quota = Fraction(match["points"] or Fraction(match["before"] or match["after"]) * QUOTA_PER_DOLLAR)
        if quota.denominator != 1:
            self.fail(f"{value!r} is not a whole number of points: one point is $0.000002.")
        if quota > UNLIMITED:
            self.fail(f"{value!r} is more than the largest amount, {UNLIMITED:,} points.")
        return int(quota)


class Duration(click.ParamType[int]):
    """Milliseconds, from 90s, 10m, 1h30m or 7d."""

    name = "duration"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> int:
        if isinstance(value, int):
            return value
        total_ms = sum(int(count) * _UNIT_MS[unit] for count, unit in _DURATION_PART.findall(value))
        if _DURATION_PART.sub("", value) or not 0 < total_ms <= 100 * 366 * _UNIT_MS["d"]:
            self.fail(f"{value!r} is not a duration such as 90s, 10m, 1h30m or 7d.")
        return total_ms


class Moment(click.ParamType[datetime]):
    """An ISO 8601 date or time, in `zone` unless it has an offset, or a duration from now."""

    name = "time"

    def __init__(self, zone: tzinfo = UTC) -> None:
        self._zone = zone

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> datetime:
        if _DURATION_PART.match(value):
            return datetime.now(UTC) + timedelta(milliseconds=Duration().convert(value, param, ctx))
        try:
            moment = datetime.fromisoformat(value)
        except ValueError:
            self.fail(f"{value!r} is not a time such as 2030-01-31, 2030-01-31T12:00+01:00, or 30d from now.")
        return moment if moment.tzinfo else moment.replace(tzinfo=self._zone)
