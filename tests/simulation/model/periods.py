"""Period boundaries, by listing those near a time and taking the next."""

from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

from quotad.v1.account_pb2 import PERIOD_UNIT_DAY, PERIOD_UNIT_MONTH

NEVER = 2**63 - 1


def next_boundary_ms(period, now_ms):
    if period.from_first_use:
        return NEVER
    start_ms = period.start_time.ToMilliseconds()
    if period.HasField("every"):
        every_ms = period.every.ToMilliseconds()
        return start_ms + ((now_ms - start_ms) // every_ms + 1) * every_ms
    if not period.unit:
        return NEVER
    zone = ZoneInfo(period.time_zone or "UTC")
    start = _wall_clock(start_ms, zone) if period.HasField("start_time") else datetime.fromisoformat("2001-01-01")
    now = _wall_clock(now_ms, zone)
    if period.unit == PERIOD_UNIT_MONTH:
        nearby = [_in_month(start, now.year * 12 + now.month - 1 + step) for step in range(-1, 3)]
    else:
        length = timedelta(days=1 if period.unit == PERIOD_UNIT_DAY else 7)
        nearby = [start + ((now - start) // length + step) * length for step in range(-1, 3)]
    instants = [round(wall.replace(tzinfo=zone).timestamp() * 1000) for wall in nearby]
    return min(instant for instant in instants if instant > now_ms)


def _wall_clock(time_ms, zone):
    wall = datetime.fromtimestamp(time_ms // 1000, zone).replace(tzinfo=None, fold=0)
    return wall + timedelta(milliseconds=time_ms % 1000)


def _in_month(start, months):
    for day in range(start.day, 0, -1):
        try:
            return start.replace(year=months // 12, month=months % 12 + 1, day=day)
        except ValueError:
            continue
