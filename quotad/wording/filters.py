"""Reads a report's filter as people type it, in the terminal and the console alike."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

from quotad import times

if TYPE_CHECKING:
    from quotad.v1.cost_pb2 import Recosting
    from quotad.v1.history_pb2 import ChargeFilter, GetStatementRequest, ListStatementsRequest


class FilterError(ValueError):
    def __init__(self, field: str, message: str) -> None:
        super().__init__(message)
        self.field = field


def fill_period(
    request: "ChargeFilter | GetStatementRequest | ListStatementsRequest | Recosting",
    since: str | None,
    until: str | None,
    time_zone: str,
) -> None:
    try:
        zone = times.time_zone(time_zone)
    except ValueError as error:
        raise FilterError("time-zone", str(error)) from None
    for field, text, time in (("since", since, request.start_time), ("until", until, request.end_time)):
        if text is not None:
            try:
                time.FromDatetime(times.past_time(text, zone))
            except ValueError as error:
                raise FilterError(field, str(error)) from None


def read_filter(
    since: str | None, until: str | None, time_zone: str, tags: Iterable[str], include_test: bool, **names: str
) -> "ChargeFilter":
    from quotad.v1.history_pb2 import ChargeFilter

    chosen = ChargeFilter(include_test=include_test)
    for field, name in names.items():
        setattr(chosen, field, as_utf8(name))
    for key, equals, value in (as_utf8(tag).partition("=") for tag in tags):
        if not (key and equals):
            raise FilterError("tag", f'"{(key + equals + value)[:80]}" is not KEY=VALUE')
        if key in chosen.tags:
            raise FilterError("tag", "it takes KEY=VALUE, once for each key")
        chosen.tags[key] = value
    fill_period(chosen, since, until, time_zone)
    return chosen


def as_utf8(text: str) -> str:
    return text.encode(errors="replace").decode()
