"""`quotad statement`: a wallet's money over a period."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import click

from quotad.cli._admin import admin_service
from quotad.cli._history import (
    Number,
    naming_the_flag,
    note_lag,
    one_format,
    pages,
    period_flags,
    plain_dollars,
    print_csv,
)
from quotad.cli._options import data_option, json_option, option
from quotad.cli._output import plain, print_json, print_table, printable, time_text
from quotad.wording.filters import as_utf8, fill_period

if TYPE_CHECKING:
    from quotad.v1.history_pb2 import GetStatementRequest, GetStatementResponse


class _Line(NamedTuple):
    time: str
    kind: str
    detail: str
    quota: int


@click.command()
@click.argument("account")
@period_flags("statement")
@option("--csv", "as_csv", of="statement", is_flag=True, help="Print CSV.")
@data_option
@json_option
def statement(
    account: str, since: str | None, until: str | None, time_zone: str, as_csv: bool, data: Path, as_json: bool
) -> None:
    """Account for ACCOUNT's balance, from the start of a period to its end. The lines add up to the point.

    \b
      quotad statement acme --since 2027-01 --until 2027-02
    """
    from quotad.v1.history_pb2 import GetStatementRequest

    one_format(as_json, as_csv)
    request = GetStatementRequest(account=as_utf8(account))
    with naming_the_flag():
        fill_period(request, since, until, time_zone)
    with admin_service(data) as admin:
        whole, *rest = pages(admin.GetStatement, request)
    for page in rest:
        whole.movements.extend(page.movements)
    lines = _lines(request, whole)
    if as_json:
        print_json({name: value for name, value in plain(whole).items() if name != "next_page_token"})
    elif as_csv:
        print_csv([[*_Line._fields, "dollars"]])
        print_csv([*line, Number(plain_dollars(line.quota))] for line in lines)
    else:
        click.echo(f"Statement of {printable(account)}")
        rows = [[*line[:3], f"{line.quota:,}", plain_dollars(line.quota)] for line in lines]
        print_table([["TIME", "", "", "QUOTA", "DOLLARS"], *rows], (3, 4))
    note_lag(whole.status)


def _lines(request: "GetStatementRequest", whole: "GetStatementResponse") -> Iterator[_Line]:
    start, end = (
        time_text(getattr(request, name)) if request.HasField(name) else "" for name in ("start_time", "end_time")
    )
    yield _Line(start, "Opening balance", "", whole.opening_quota)
    for movement in whole.movements:
        kind = "Account created" if movement.kind == "opening" else movement.kind.capitalize()
        of = movement.receipt_id and f"of {movement.receipt_id}"
        detail = ", ".join(filter(None, (movement.id, of, movement.reason)))
        yield _Line(time_text(movement.time), kind, detail, movement.quota)
    for charges in whole.charges:
        what = charges.model or charges.label or "everything else"
        yield _Line("", "Charges", f"{what}, {charges.charges:,} in all", -charges.charged_quota)
    yield _Line(end, "Closing balance", "", whole.closing_quota)
