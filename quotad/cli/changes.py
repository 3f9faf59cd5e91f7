"""`quotad changes`: who made each admin change."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from quotad.cli._admin import admin_service
from quotad.cli._options import data_option, json_option, option
from quotad.cli._output import print_json, printable, time_text
from quotad.cli._values import money

if TYPE_CHECKING:
    from quotad.v1.admin_pb2 import Change


@click.command()
@option("--actor", default="", of="changes", help="Only those of token:NAME, or 'local admin'.")
@option("--under", default="", of="changes", metavar="NAME", help="Only this account's subtree.")
@option(
    "--after",
    type=click.IntRange(0, 2**63 - 1),
    default=0,
    of="changes",
    metavar="SEQUENCE",
    help="Start after this change.",
)
@data_option
@json_option
def changes(actor: str, under: str, after: int, data: Path, as_json: bool) -> None:
    """Print the admin changes, oldest first, each with who made it. With --json, one object a line."""
    from quotad.v1.admin_pb2 import ListChangesRequest

    actor, under = (text.encode(errors="replace").decode() for text in (actor, under))
    with admin_service(data) as admin:
        for page in admin.ListChanges(ListChangesRequest(after_sequence=after, actor=actor, under=under)):
            if as_json:
                for change in page.changes:
                    print_json(change)
            else:
                click.echo("\n".join(printable(_line(change)) for change in page.changes))


def _line(change: "Change") -> str:
    facts = (change.account, money(change.quota) if change.quota else "", change.detail)
    return "  ".join([str(change.sequence), time_text(change.time), change.actor, change.action, *filter(None, facts)])
