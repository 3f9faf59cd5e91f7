from pathlib import Path

import click

from quotad.cli._books import exit_with_verdict, store_errors, with_progress
from quotad.cli._options import data_option, json_option, store_option
from quotad.cli._output import printable
from quotad.store.directory import DataDirectory


@click.command()
@click.argument("file", type=click.Path(dir_okay=False, path_type=Path))
@data_option
@store_option
@json_option
def backup(file: Path, data: Path, store: str | None, as_json: bool) -> None:
    """Copy the ledger into a new FILE, with or without the daemon running, and audit the copy.

    The file holds the gateway token, so keep it secret. If the audit finds a fault, the file is kept and the exit
    status is 1.
    """
    from quotad.backup.backup import back_up

    with store_errors():
        report = back_up(DataDirectory(data, store), file, with_progress)
    if not as_json:
        click.echo(f"Wrote {printable(str(file))}: {file.stat().st_size:,} bytes.")
    exit_with_verdict(report, as_json)
