"""`quotad history`: the state of what `log`, `usage` and `statement` read."""

from pathlib import Path

import click

from quotad.cli._admin import admin_service
from quotad.cli._options import data_option, json_option
from quotad.cli._output import print_json, time_text


@click.group()
def history() -> None:
    """See how far history has followed the journal, or rebuild it."""


@history.command()
@data_option
@json_option
def status(data: Path, as_json: bool) -> None:
    """Say how much of the journal history covers."""
    from quotad.v1.history_pb2 import GetHistoryStatusRequest

    with admin_service(data) as admin:
        found = admin.GetHistoryStatus(GetHistoryStatusRequest()).status
    if as_json:
        print_json(found)
        return
    if found.missing_records:
        click.echo(f"History lacks {found.missing_records:,} records that were archived before it read them.")
    state = f"{found.lag_records:,} records behind" if found.lag_records else "up to date"
    click.echo(
        f"History is {state}" + f", at record {found.sequence:,} of {time_text(found.time)}" * bool(found.sequence)
    )


@history.command()
@data_option
@json_option
def rebuild(data: Path, as_json: bool) -> None:
    """Discard history and derive it from the journal again. Billing carries on meanwhile."""
    from quotad.v1.history_pb2 import RebuildHistoryRequest

    with admin_service(data) as admin:
        response = admin.RebuildHistory(RebuildHistoryRequest())
    if as_json:
        print_json(response)
    else:
        click.echo("History is being rebuilt. `quotad history status` says how far it is.")
