import contextlib
from pathlib import Path

import click

from quotad.cli._books import store_errors
from quotad.cli._options import data_option, json_option, option, store_option
from quotad.cli._output import print_json, printable
from quotad.cli._values import Duration
from quotad.store.directory import DataDirectory


@click.command()
@option("--successor", metavar="NAME", help="A standby, as `quotad store status` names it.  [default: any]")
@option("--wait", "wait_ms", type=Duration(), default="30s", help="How long a standby may take to catch up.")
@data_option
@store_option
@json_option
def handover(successor: str | None, wait_ms: int, data: Path, store: str | None, as_json: bool) -> None:
    """Make a standby the active authority. The one that was active becomes a standby.

    It works through the database, from any authority's data directory or with --store alone.
    """
    from quotad.store.location import check_driver

    with store_errors():
        check_driver()
        from quotad.store.postgres.handover import hand_over
        from quotad.store.postgres.opening import connect

        with contextlib.closing(connect(DataDirectory(data, store))) as connection:
            done = hand_over(connection, successor, wait_ms / 1000)
    if as_json:
        print_json(done._asdict())
    elif done.previous == done.active:
        click.echo(printable(f"{done.active} is active already."))
    else:
        click.echo(printable(f"{done.active} has taken over from {done.previous}."))
