"""`quotad resend`: the Commits and Charges that clients could not deliver."""

import asyncio
from pathlib import Path
from typing import TYPE_CHECKING

import click

from quotad.cli._options import json_option, option
from quotad.cli._output import print_json, print_table

if TYPE_CHECKING:
    from quotad.client.resending import Row

HEADINGS = ("NAME", "FIRST SENT", "CALL", "ACCOUNT", "ID", "STATE", "DETAIL")
ADVICE = """\
Mend the cause of a refusal, or the entry's file, and run this again. A doubtful entry may have been booked already:
look with `quotad log ID`, then give its name to --book or --discard."""


@click.command()
@click.argument("files", nargs=-1, type=click.Path(exists=True, dir_okay=False, path_type=Path))
@option("--spool", metavar="DIR", help="The clients' spool.  [default: ~/.local/state/quotad/spool]")
@option("--address", metavar="ADDR", help="The daemon, as gateways reach it.  [default: 127.0.0.1:50051]")
@click.option("--token-file", metavar="FILE", help="A gateway token.  [default: as for the clients]")
@click.option("--list", "only_list", is_flag=True, help="Show the entries, and send nothing.")
@click.option("--book", multiple=True, metavar="NAME", help="Book this entry even if that cannot be shown to be safe.")
@click.option("--discard", multiple=True, metavar="NAME", help="Delete this entry without booking it.")
@json_option
def resend(
    files: tuple[Path, ...],
    spool: str | None,
    address: str | None,
    token_file: str | None,
    only_list: bool,
    book: tuple[str, ...],
    discard: tuple[str, ...],
    as_json: bool,
) -> None:
    """Deliver what gateways have left in their spool, refused entries included. It books nothing twice.

    FILES hold operations that a client logged, one JSON object a line. They are added to the spool first.
    It exits with 1 if an entry is left.
    """
    from quotad.client.endpoints import Endpoints
    from quotad.client.errors import QuotadError
    from quotad.client.resending import Backlog
    from quotad.client.spool import Spool

    if sum(map(bool, (only_list, book, discard, files))) > 1:
        raise click.UsageError("give only one of FILES, --list, --book and --discard")
    try:
        backlog = Backlog(Spool(spool), book or discard)
        if only_list:
            rows = backlog.list_all()
        elif discard:
            rows = backlog.discard()
        else:
            rows = asyncio.run(backlog.deliver(Endpoints(address, None, token_file, None, 10), files, force=bool(book)))
    except (OSError, ValueError, QuotadError) as error:
        raise click.ClickException(str(error)) from None
    if as_json:
        print_json([row._asdict() for row in rows])
    else:
        _show(rows, backlog.spool.pending)
    if not only_list and any(row.is_left for row in rows):
        raise click.exceptions.Exit(1)


def _show(rows: "list[Row]", directory: Path) -> None:
    if not rows:
        click.echo(f"Nothing is waiting in {directory}.")
        return
    print_table([HEADINGS, *rows])
    if any(row.state in ("refused", "doubtful") for row in rows):
        click.echo(f"\n{ADVICE}")
