from datetime import UTC, datetime
from pathlib import Path

import click

from quotad.cli._books import store_errors, with_progress
from quotad.cli._options import data_option, json_option, option, store_option
from quotad.cli._output import print_json, printable
from quotad.cli._values import Moment
from quotad.store.directory import DataDirectory


@click.command()
@option("--before", type=Moment(), required=True, metavar="DATE", help="2030-01-31, in UTC unless it has an offset.")
@option(
    "--to",
    type=click.Path(file_okay=False, path_type=Path),
    metavar="DIR",
    help="Where the archive goes.  [default: archives, in the data directory]",
)
@data_option
@store_option
@json_option
def archive(before: datetime, to: Path | None, data: Path, store: str | None, as_json: bool) -> None:
    """Move older records out of the journal into a compressed file, with or without the daemon running.

    Balances, holds, prices and the admin trail stay. An archived charge can no longer be refunded by its receipt.
    """
    from quotad.backup.archive import archive_before

    if before > datetime.now(UTC):
        raise click.BadParameter(f"{before:%Y-%m-%d %H:%M %Z} is in the future.", param_hint="--before")
    directory = DataDirectory(data, store)
    with store_errors():
        done = archive_before(directory, int(before.timestamp() * 1000), to or directory.archives, with_progress)
    if as_json:
        print_json({**vars(done), "file": done.file and str(done.file)})
    elif done.file is None:
        click.echo("No record in the journal is that old.")
    else:
        click.echo(f"Moved {done.records:,} records to {printable(str(done.file))}.")
        if done.daemon_deletes:
            click.echo("The daemon deletes them from the journal as it serves.")
