"""When the current period of a budget or subscription ends."""

import calendar
from datetime import UTC, date, datetime, time, timedelta
from functools import lru_cache

from quotad.times import stored_time_zone
from quotad.v1.account_pb2 import PERIOD_UNIT_DAY, PERIOD_UNIT_MONTH, PERIOD_UNIT_WEEK, Period

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
MILLISECOND = timedelta(milliseconds=1)
A_MONDAY_THE_FIRST = date(2024, 1, 1)
USUAL_LENGTHS_MS = {PERIOD_UNIT_DAY: 86_400_000, PERIOD_UNIT_WEEK: 604_800_000, PERIOD_UNIT_MONTH: 2_629_746_000}


@lru_cache(maxsize=1024)  # Many accounts roll over at one instant.
def period_end_ms(encoded_period: bytes, now_ms: int) -> int:
    """The first boundary after `now_ms`."""
    period = Period.FromString(encoded_period)
    if period.HasField("every"):
        every_ms = period.every.ToMilliseconds()
        return now_ms + every_ms - (now_ms - period.start_time.ToMilliseconds()) % every_ms

    zone = stored_time_zone(period.time_zone or "UTC")
    if period.HasField("start_time"):
        anchor = period.start_time.ToDatetime(zone)
    else:
        anchor = datetime.combine(A_MONDAY_THE_FIRST, time(), zone)
    # From the day before, since a boundary that daylight saving skips can land on the next day.
    day = (EPOCH + now_ms * MILLISECOND).astimezone(zone).date() - timedelta(days=1)
    while True:
        if _starts_a_period(day, anchor.date(), period):
            boundary = datetime.combine(day, anchor.time().replace(fold=0), zone)
            if (end_ms := (boundary - EPOCH) // MILLISECOND) > now_ms:
                return end_ms
        day += timedelta(days=1)


def periods_between(encoded_period: bytes, boundary_ms: int, until_ms: int) -> int:
    """How many periods start at or after a boundary, and before `until_ms`."""
    if until_ms <= boundary_ms:
        return 0
    period = Period.FromString(encoded_period)
    usual_ms = period.every.ToMilliseconds() or USUAL_LENGTHS_MS[period.unit]
    return (period_end_ms(encoded_period, until_ms - 1) - boundary_ms + usual_ms // 2) // usual_ms


def _starts_a_period(day: date, anchor: date, period: Period) -> bool:
    if period.unit == PERIOD_UNIT_MONTH:
        return day.day == min(anchor.day, calendar.monthrange(day.year, day.month)[1])
    return period.unit == PERIOD_UNIT_DAY or day.weekday() == anchor.weekday()
