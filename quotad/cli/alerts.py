"""`quotad alerts`: low balances, debt, budgets at their thresholds, and holds that expired."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from quotad.cli._admin import NoDaemon, admin_service
from quotad.cli._labels import Labels
from quotad.cli._options import data_option, json_option, option
from quotad.cli._output import print_json, printable, time_text
from quotad.cli._values import money

if TYPE_CHECKING:
    from quotad.v1.account_pb2 import Alert

_SENTENCES = {
    "ALERT_KIND_LOW_BALANCE": "the balance is low: {quota}, with the mark at {limit}",
    "ALERT_KIND_DEBT": "in debt: the balance is {quota}",
    "ALERT_KIND_BUDGET_THRESHOLD": 'budget "{alert.budget}" is at its threshold: {quota} of {limit}',
    "ALERT_KIND_BUDGET_SPENT": 'budget "{alert.budget}" is spent: {quota} of {limit}',
    "ALERT_KIND_HOLD_EXPIRED": "a hold of {quota} expired unsettled: {alert.reservation_id}",
    "ALERT_KIND_UNBILLED_FIELD": "a provider reports {alert.detail}, which is not billed: see `quotad log --marked`",
    "ALERT_KIND_PRICE_HELD_BACK": "a price was held back: {alert.detail}",
    "ALERT_KIND_SOLD_BELOW_COST": "sold below cost: {alert.detail}",
    "ALERT_KIND_MEMORY_HIGH": "{alert.detail}",
    "ALERT_KIND_CLOCK_JUMPED": "{alert.detail}",
}


@click.command()
@option("--follow", is_flag=True, of="alerts", help="Keep printing alerts as they are raised.")
@option(
    "--after",
    type=click.IntRange(0, 2**63 - 1),
    default=0,
    of="alerts",
    metavar="SEQUENCE",
    help="Resume after this alert.",
)
@option("--under", default="", of="alerts", metavar="NAME", help="Only this account's subtree.")
@data_option
@json_option
def alerts(follow: bool, after: int, under: str, data: Path, as_json: bool) -> None:
    """Print alerts, oldest first, each with its sequence number. With --json, one object a line."""
    from quotad.v1.admin_pb2 import WatchAlertsRequest

    request = WatchAlertsRequest(after_sequence=after, past_only=not follow)
    request.under = under.encode(errors="replace").decode()
    try:
        with admin_service(data) as admin:
            labels = Labels(admin)
            for reply in admin.WatchAlerts(request):
                if as_json:
                    print_json(reply.alert)
                else:
                    click.echo(printable(_line(reply.alert, labels)))
                after = reply.alert.sequence
    except NoDaemon as error:
        raise NoDaemon(error.message + f" Resume with --after {after}." * bool(after)) from None


def _line(alert: "Alert", labels: Labels) -> str:
    from quotad.v1.account_pb2 import AlertKind

    sentence = _SENTENCES[AlertKind.Name(alert.kind)]
    told = sentence.format(alert=alert, quota=money(alert.quota), limit=money(alert.limit_quota))
    return f"{alert.sequence}  {time_text(alert.time)}  {labels.named(alert.account)}: {told}"
