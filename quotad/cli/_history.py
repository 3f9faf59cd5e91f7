"""What the commands that read history share: the filter's flags, paging, and output as CSV."""

import csv
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta, tzinfo
from typing import TYPE_CHECKING, Any, TypeVar
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

import click

from quotad.cli._options import Command
from quotad.cli._output import printable, time_text
from quotad.cli._values import Duration
from quotad.wording.values import plain_dollars as plain_dollars

if TYPE_CHECKING:
    from quotad.v1.history_pb2 import ChargeFilter, GetStatementRequest, HistoryStatus

Response = TypeVar("Response")
FULL_PAGE = 1000
_FORMULA_STARTS = tuple("=+-@\uff1d\uff0b\uff0d\uff20")


def flag(command: str, name: str, *names: str, **settings: Any) -> Callable[[Command], Command]:
    """Its variable names the command, so that one meant for another never narrows a report unseen."""
    variable = f"QUOTAD_{command}_{name.removeprefix('--')}".replace("-", "_").upper()
    return click.option(name, *names, envvar=variable, **settings)


def period_flags(command: str, required: bool = False) -> Callable[[Command], Command]:
    def decorate(function: Command) -> Command:
        since = "From this time on: 2027-01-31, 2027-01-31T08:00, a month as 2027-01, or 7d for seven days ago."
        for declared in (
            flag(command, "--time-zone", default="UTC", metavar="ZONE", help="Of dates given, and of periods."),
            flag(command, "--until", metavar="TIME", help="Up to this time, and not including it."),
            flag(command, "--since", metavar="TIME", required=required, help=since),
        ):
            function = declared(function)
        return function

    return decorate


def filter_flags(command: str) -> Callable[[Command], Command]:
    def decorate(function: Command) -> Command:
        for declared in (
            flag(command, "--include-test", is_flag=True, help="Count test accounts too."),
            flag(command, "--node", default="", metavar="NAME", help="Only what this sidecar booked."),
            flag(command, "--tag", "tags", multiple=True, metavar="KEY=VALUE", help="Only charges with this tag."),
            flag(command, "--group", default="", help="Only this group."),
            flag(command, "--under", default="", metavar="NAME", help="Only this account and those beneath it."),
            flag(command, "--account", default="", metavar="NAME", help="Only this account."),
        ):
            function = declared(function)
        return function

    return decorate


@dataclass(frozen=True)
class Period:
    since: str | None
    until: str | None
    time_zone: str

    def fill(self, request: "ChargeFilter | GetStatementRequest") -> None:
        try:
            zone = ZoneInfo(self.time_zone)
        except (ZoneInfoNotFoundError, ValueError, OSError):
            raise click.BadParameter(f"unknown time zone {self.time_zone!r}", param_hint="--time-zone") from None
        if self.since is not None:
            request.start_time.FromDatetime(_past_moment("--since", self.since, zone))
        if self.until is not None:
            request.end_time.FromDatetime(_past_moment("--until", self.until, zone))


def _past_moment(name: str, text: str, zone: tzinfo) -> datetime:
    try:
        if text.endswith(tuple("smhd")):
            return datetime.now(UTC) - timedelta(milliseconds=Duration().convert(text, None, None))
        moment = datetime.fromisoformat(f"{text}-01" if len(text) == len("2027-01") else text)
        return (moment if moment.tzinfo else moment.replace(tzinfo=zone)).astimezone(UTC)
    except (ValueError, OverflowError, click.BadParameter):
        examples = "2027-01-31, 2027-01-31T08:00+01:00, 2027-01, or 7d for seven days ago"
        raise click.BadParameter(f"{text!r} is not a time such as {examples}", param_hint=name) from None


def charge_filter(
    since: str | None, until: str | None, time_zone: str, tags: Sequence[str], include_test: bool, **names: str
) -> "ChargeFilter":
    from quotad.v1.history_pb2 import ChargeFilter

    chosen = ChargeFilter(include_test=include_test)
    for field, name in names.items():
        setattr(chosen, field, as_utf8(name))
    for key, equals, value in (as_utf8(tag).partition("=") for tag in tags):
        if not (key and equals) or key in chosen.tags:
            raise click.BadParameter("it takes KEY=VALUE, once for each key", param_hint="--tag")
        chosen.tags[key] = value
    Period(since, until, time_zone).fill(chosen)
    return chosen


def as_utf8(argument: str) -> str:
    return argument.encode(errors="replace").decode()


def pages(method: Callable[[Any], Response], request: Any) -> Iterator[Response]:
    request.page_token = ""
    while True:
        response: Any = method(request)
        yield response
        if not response.next_page_token:
            return
        request.page_token = response.next_page_token


def note_lag(status: "HistoryStatus") -> None:
    if status.missing_records:
        click.echo(f"Note: history lacks {status.missing_records:,} archived records. See the daemon's log.", err=True)
    if status.lag_records:
        reached = f", and has reached {time_text(status.time)}" if status.sequence else ""
        click.echo(f"Note: history is {status.lag_records:,} records behind the journal{reached}.", err=True)


def one_format(as_json: bool, as_csv: bool) -> None:
    if as_json and as_csv:
        raise click.UsageError("give --json or --csv, not both")


class Number(str):
    """A number of our own making, such as -0.50, which a spreadsheet may read as one."""


def print_csv(rows: Iterable[Sequence[str | int]]) -> None:
    csv.writer(sys.stdout, lineterminator="\n").writerows([_cell(value) for value in row] for row in rows)
    sys.stdout.flush()


def _cell(value: str | int) -> str | int:
    """Text cannot act on a terminal, and an apostrophe keeps a spreadsheet from running it as a formula."""
    if isinstance(value, int | Number):
        return value
    text = printable(value)
    return f"'{text}" if text.lstrip().startswith(_FORMULA_STARTS) else text
