"""`quotad usage`: totals of charges."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from quotad.cli._admin import admin_service
from quotad.cli._history import (
    Number,
    charge_filter,
    filter_flags,
    note_lag,
    one_format,
    pages,
    period_flags,
    plain_dollars,
    print_csv,
)
from quotad.cli._options import data_option, json_option, option
from quotad.cli._output import plain, print_json, print_table
from quotad.wording.filters import as_utf8

if TYPE_CHECKING:
    from quotad.v1.history_pb2 import UsageRow, UsageTotals

_COUNTS = {
    "charges": "CHARGES",
    "input_tokens": "INPUT",
    "cache_read_tokens": "CACHE READ",
    "cache_write_tokens": "CACHE WRITE",
    "output_tokens": "OUTPUT",
    "charged_quota": "CHARGED",
    "refunded_quota": "REFUNDED",
}


@click.command()
@option(
    "--by",
    of="usage",
    multiple=True,
    default=["model"],
    metavar="KEY,...",
    help="Any of account, model, group, node and tag:KEY, and one of hour, day and month.",
)
@option(
    "--top", of="usage", type=click.IntRange(1, 2**31 - 1), metavar="N", help="Only the N rows that were charged most."
)
@option("--model", of="usage", default="", help="Only this model.")
@filter_flags("usage")
@period_flags("usage")
@option("--csv", "as_csv", of="usage", is_flag=True, help="Print CSV.")
@data_option
@json_option
def usage(by: tuple[str, ...], top: int | None, as_csv: bool, data: Path, as_json: bool, **flags: Any) -> None:
    """Total the charges, with what the cache saved. Amounts are quota points unless they say dollars.

    \b
      quotad usage --since 2027-01 --until 2027-02
      quotad usage --under acme --by day,tag:project --time-zone Europe/Paris --csv
    """
    from quotad.v1.history_pb2 import ReportUsageRequest

    one_format(as_json, as_csv)
    keys = [as_utf8(key) for listed in by for key in listed.split(",")]
    request = ReportUsageRequest(filter=charge_filter(**flags), by=keys, top=top or 0, time_zone=flags["time_zone"])
    with admin_service(data) as admin:
        report = list(pages(admin.ReportUsage, request))
    rows, total = [row for page in report for row in page.rows], report[0].total
    if as_json:
        named = [dict(zip(keys, row.keys, strict=True)) | plain(row.totals) for row in rows]
        print_json({"rows": named, "total": total, "status": report[0].status})
    elif as_csv:
        _print_csv(keys, rows)
    else:
        headings = [*(key if ":" in key else key.upper() for key in keys), *_COUNTS.values(), "NET $", "CACHE SAVED $"]
        lines = [[*(key or "-" for key in row.keys), *_cells(row.totals)] for row in rows]
        last = ["Total", *[""] * (len(keys) - 1), *_cells(total)]
        print_table([headings, *lines, last], range(len(keys), len(headings)))
    note_lag(report[0].status)


def _dollars(totals: "UsageTotals") -> list[Number]:
    amounts = (totals.charged_quota - totals.refunded_quota, totals.cache_saved_quota)
    return [Number(plain_dollars(quota)) for quota in amounts]


def _cells(totals: "UsageTotals") -> list[str]:
    return [*(f"{getattr(totals, name):,}" for name in _COUNTS), *_dollars(totals)]


def _print_csv(keys: Sequence[str], rows: Sequence["UsageRow"]) -> None:
    counts = [*_COUNTS, "cache_saved_quota"]
    print_csv([[*keys, *counts, "net_dollars", "cache_saved_dollars"]])
    print_csv([*row.keys, *(getattr(row.totals, name) for name in counts), *_dollars(row.totals)] for row in rows)
