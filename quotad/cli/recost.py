"""`quotad recost`: mends a wrong cost after the fact."""

from pathlib import Path
from typing import Any

import click

from quotad.cli._admin import admin_service
from quotad.cli._history import naming_the_flag, note_lag, period_flags
from quotad.cli._options import data_option, json_option, option
from quotad.cli._output import plain, print_json, print_table, printable
from quotad.wording.filters import as_utf8, fill_period
from quotad.wording.values import plain_dollars, sign


@click.command()
@click.argument("channel")
@option("--model", of="recost", default="", help="Only this model.")
@period_flags("recost", required=True)
@option(
    "--price-version",
    of="recost",
    type=click.IntRange(1, 2**63 - 1),
    metavar="N",
    help="The version that has the right purchase prices, if not the current one.",
)
@option("--reason", of="recost", default="", help="Kept in the journal.")
@option("--apply", of="recost", is_flag=True, help="Record the new costs. Without it, this is a preview.")
@data_option
@json_option
def recost(price_version: int | None, apply: bool, data: Path, as_json: bool, **flags: Any) -> None:
    """Work out again what CHANNEL's charges in a period cost you. Set the right prices first. No balance changes.

    \b
      quotad recost azure-eu --since 2027-01 --until 2027-02 --apply
    """
    from quotad.v1.admin_pb2 import ListPriceVersionsRequest
    from quotad.v1.history_pb2 import RecostRequest
    from quotad.wording.margins import plain_cost

    request = RecostRequest(apply=apply)
    recosting = request.recosting
    for name in ("channel", "model", "reason"):
        setattr(recosting, name, as_utf8(flags.pop(name)))
    with naming_the_flag():
        fill_period(recosting, **flags)
    with admin_service(data) as admin:
        version = price_version or admin.ListPriceVersions(ListPriceVersionsRequest(page_size=1)).versions[0].version
        recosting.price_version = version
        reply = admin.Recost(request)
    if as_json:
        print_json({"price_version": version, "applied": apply} | plain(reply))
    else:
        click.echo(f"Charges on {printable(recosting.channel)}, costed again at version {version}: {reply.charges:,}")
        rows = [["", *(f"{name} {sign().strip()}" for name in ("REVENUE", "COST", "MARGIN")), "COST UNKNOWN"]]
        for label, margin in (("Before", reply.before), ("After", reply.after)):
            costs = map(plain_cost, (margin.cost_quota, margin.margin_quota))
            rows.append([label, plain_dollars(margin.revenue_quota), *costs, f"{margin.unknown_charges:,}"])
        print_table(rows, range(1, 5), "  ")
        click.echo(
            "The new costs are recorded." if apply else "Nothing has changed. Add --apply to record these costs."
        )
    note_lag(reply.status)
