"""Amounts, durations and times, as people type them and as they are shown."""

import re
from datetime import UTC, datetime, tzinfo
from fractions import Fraction
from typing import Any

import click

from quotad import times
from quotad.constants import QUOTA_PER_DOLLAR
from quotad.wording.values import UNLIMITED as UNLIMITED
from quotad.wording.values import dollars as dollars
from quotad.wording.values import money as money

_DIGITS = r"[0-9]+(?:_[0-9]+)*"
_AMOUNT = re.compile(
    rf"(?P<points>{_DIGITS})|\$(?P<before>{_DIGITS}(?:\.[0-9]+)?)|(?P<after>{_DIGITS}(?:\.[0-9]+)?) ?usd"
)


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
        try:
            return value if isinstance(value, int) else times.duration_ms(value)
        except ValueError as error:
            self.fail(str(error))


class Moment(click.ParamType[datetime]):
    """An ISO 8601 date or time, in `zone` unless it has an offset, or a duration from now."""

    name = "time"

    def __init__(self, zone: tzinfo = UTC) -> None:
        self._zone = zone

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> datetime:
        try:
            return times.future_time(value, self._zone)
        except ValueError as error:
            self.fail(str(error))


def sendable(argument: str) -> str:
    """An argument may hold bytes that are not UTF-8, which no protobuf string can."""
    return argument.encode(errors="replace").decode()
