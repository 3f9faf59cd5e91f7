"""Time zones, durations and times as people type them. Each reader raises ValueError, with a message for them."""

import re
from datetime import UTC, datetime, timedelta, tzinfo
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

_UNIT_MS = {"ms": 1, "s": 1000, "m": 60_000, "h": 3_600_000, "d": 86_400_000}
_DURATION_PART = re.compile(r"([0-9]{1,12})(ms|s|m|h|d)")
_LONGEST_MS = 100 * 366 * _UNIT_MS["d"]


def time_zone(name: str) -> tzinfo:
    try:
        return UTC if name == "UTC" else ZoneInfo(name)
    except (ZoneInfoNotFoundError, ValueError, OSError):
        raise ValueError(f'unknown time zone "{name}"') from None


def duration_ms(text: str) -> int:
    total_ms = sum(int(count) * _UNIT_MS[unit] for count, unit in _DURATION_PART.findall(text))
    if _DURATION_PART.sub("", text) or not 0 < total_ms <= _LONGEST_MS:
        raise ValueError(f"{text!r} is not a duration such as 90s, 10m, 1h30m or 7d.")
    return total_ms


def future_time(text: str, zone: tzinfo) -> datetime:
    """A date or time, or a duration from now."""
    if _DURATION_PART.match(text):
        return datetime.now(UTC) + timedelta(milliseconds=duration_ms(text))
    try:
        return _iso_time(text, zone)
    except ValueError:
        raise ValueError(
            f"{text!r} is not a time such as 2030-01-31, 2030-01-31T12:00+01:00, or 30d from now."
        ) from None


def past_time(text: str, zone: tzinfo) -> datetime:
    """A month, date or time, or a duration before now."""
    try:
        if _DURATION_PART.match(text):
            return datetime.now(UTC) - timedelta(milliseconds=duration_ms(text))
        return _iso_time(f"{text}-01" if len(text) == len("2027-01") else text, zone).astimezone(UTC)
    except (ValueError, OverflowError):
        examples = "2027-01-31, 2027-01-31T08:00+01:00, 2027-01, or 7d for seven days ago"
        raise ValueError(f"{text[:80]!r} is not a time such as {examples}") from None


def _iso_time(text: str, zone: tzinfo) -> datetime:
    moment = datetime.fromisoformat(text)
    return moment if moment.tzinfo else moment.replace(tzinfo=zone)
