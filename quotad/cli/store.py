"""`quotad store`: where the journal is, who writes it, and its format."""

import contextlib
from pathlib import Path

import click

from quotad.cli._books import exit_with_verdict, store_errors, with_progress
from quotad.cli._options import data_option, json_option, store_option
from quotad.cli._output import print_json, print_table, printable
from quotad.store.directory import DataDirectory

HEADINGS = ("NAME", "ROLE", "VERSION", "NEWEST FORMAT", "LAG")


@click.group()
def store() -> None:
    """Move the journal into PostgreSQL, list its authorities, and change its format."""


@store.command()
@data_option
@store_option
@json_option
def move(data: Path, store: str | None, as_json: bool) -> None:
    """Move a stopped daemon's SQLite ledger into an empty PostgreSQL database, and audit it there."""
    from quotad.store.location import check_driver

    if not store:
        raise click.UsageError("give the database with --store")
    with store_errors():
        check_driver()
        from quotad.backup.move import OLD_JOURNAL, move_to_postgres

        report = move_to_postgres(DataDirectory(data), store, with_progress)
    if not as_json:
        click.echo(f"Moved. Serve it with --store. {printable(str(data / OLD_JOURNAL))}* is no longer needed.")
    if report:
        exit_with_verdict(report, as_json)
    elif as_json:
        print_json({"ok": True})


@store.command()
@data_option
@store_option
@json_option
def status(data: Path, store: str | None, as_json: bool) -> None:
    """Show the authorities of a journal in PostgreSQL: which is active, and how many records each is behind."""
    from quotad.store.location import check_driver

    with store_errors():
        check_driver()
        from quotad.store.postgres.opening import connect
        from quotad.store.postgres.status import read_status

        with contextlib.closing(connect(DataDirectory(data, store))) as connection:
            found = read_status(connection)
    if as_json:
        print_json({**found._asdict(), "authorities": [each._asdict() for each in found.authorities]})
        return
    click.echo(f"The journal is of format {found.format}, and ends at record {found.records:,}.")
    if found.authorities:
        rows = [
            (each.name, each.role, each.version, str(each.newest_format), f"{each.lag_records:,}")
            for each in found.authorities
        ]
        print_table([HEADINGS, *rows], right_aligned=(3, 4))
    else:
        click.echo("No authority is running.")


@store.command()
@data_option
@store_option
@json_option
def upgrade(data: Path, store: str | None, as_json: bool) -> None:
    """Raise the journal to the newest format that this quotad knows. Older ones can then no longer read it.

    On PostgreSQL the authorities keep running, and must all know the format. A lone daemon needs no command.
    """
    from quotad.store.upgrading import upgrade_format

    with store_errors():
        done = upgrade_format(DataDirectory(data, store))
    if as_json:
        print_json(done._asdict())
    elif done.previous_format == done.format:
        click.echo(f"The journal is of format {done.format}, which is the newest.")
    else:
        click.echo(f"The journal was of format {done.previous_format}, and is now of format {done.format}.")
