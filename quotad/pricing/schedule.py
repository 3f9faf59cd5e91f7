"""The conditions of a rule that depend on the time."""

import re
from datetime import UTC, date, datetime

from quotad.pricing.schema import WEEKDAYS, Rule
from quotad.times import stored_time_zone

MINUTES_A_DAY = 24 * 60
_SPAN = re.compile(r"([01][0-9]|2[0-3]):([0-5][0-9])-([01][0-9]|2[0-3]|24(?=:00)):([0-5][0-9])")


class Schedule:
    """Its answer is the same for every instant of a minute. Raises ValueError for a rule that it cannot read."""

    def __init__(self, rule: Rule) -> None:
        self._zone = stored_time_zone(rule.zone)
        self._spans = [read_span(text) for text in rule.hours]
        self._since = _instant(rule.since) if rule.since else None
        if unknown := set(rule.weekdays) - set(WEEKDAYS):
            raise ValueError(f"{min(unknown)!r} is not one of {', '.join(WEEKDAYS)}")
        self._weekdays = rule.weekdays or WEEKDAYS
        self._days = [_read_days(text) for text in rule.dates]

    def includes(self, epoch_minute: int) -> bool:
        local = datetime.fromtimestamp(epoch_minute * 60, self._zone)
        if (self._since and local < self._since) or WEEKDAYS[local.weekday()] not in self._weekdays:
            return False
        if self._days and not any(first <= local.date() <= last for first, last in self._days):
            return False
        minute = local.hour * 60 + local.minute
        return not self._spans or any((minute - start) % MINUTES_A_DAY < length for start, length in self._spans)


def instant_text(instant: datetime) -> str:
    return instant.astimezone(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def read_span(text: str) -> tuple[int, int]:
    """The first minute and the length."""
    match = _SPAN.fullmatch(text)
    if not match or match.group(1, 2) == match.group(3, 4):
        raise ValueError(f'{text!r} is not a span of hours such as "22:00-06:00"')
    start, end = int(match[1]) * 60 + int(match[2]), int(match[3]) * 60 + int(match[4])
    return start, (end - start) % MINUTES_A_DAY or MINUTES_A_DAY


def _read_days(text: str) -> tuple[date, date]:
    """The first and the last."""
    match = re.fullmatch(r"([0-9]{4}-[0-9]{2}-[0-9]{2})(?:\.\.([0-9]{4}-[0-9]{2}-[0-9]{2}))?", text)
    if not match or (match[2] or match[1]) < match[1]:
        raise ValueError(f'{text[:60]!r} is not a date such as "2027-01-01", or days such as "2027-02-05..2027-02-12"')
    return date.fromisoformat(match[1]), date.fromisoformat(match[2] or match[1])


def _instant(text: str) -> datetime:
    if not re.fullmatch(r"[0-9]{4}-[0-9]{2}-[0-9]{2}T[0-9]{2}:[0-9]{2}:00Z", text):
        raise ValueError(f'{text!r} is not a whole minute in UTC, such as "2027-02-01T08:00:00Z"')
    return datetime.fromisoformat(text)
