from pathlib import Path

import click

from quotad.cli._books import exit_with_verdict, store_errors, with_progress
from quotad.cli._options import data_option, json_option
from quotad.cli._output import printable
from quotad.store.directory import DataDirectory


@click.command()
@click.argument("file", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@data_option
@json_option
def restore(file: Path, data: Path, as_json: bool) -> None:
    """Rebuild a data directory from a backup FILE, and audit it. The directory must be new or empty."""
    from quotad.backup import backup

    directory = DataDirectory(data)
    with store_errors():
        report = backup.restore(file, directory, with_progress)
    if not as_json:
        click.echo(f"Restored into {printable(str(data))}.")
        if report.checkpoint:
            click.echo(f"Receipts and reports need the archives: copy them to {printable(str(directory.archives))}.")
    exit_with_verdict(report, as_json)
