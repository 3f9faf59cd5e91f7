"""What the commands that read the journal share: progress, errors and the audit's verdict."""

import contextlib
import sys
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, NoReturn

import click

from quotad.cli._output import print_json, printable
from quotad.ledger.records.block import Block
from quotad.store.errors import StoreError

if TYPE_CHECKING:
    from quotad.audit.audit import Report


@contextlib.contextmanager
def store_errors() -> Iterator[None]:
    try:
        yield
    except (StoreError, OSError) as error:
        raise click.ClickException(printable(str(error))) from error


def with_progress(blocks: Iterable[Block], count: int) -> Iterator[Block]:
    hidden = count < 1_000_000 or not sys.stderr.isatty()
    with click.progressbar(
        length=count, label="Reading records", file=sys.stderr, hidden=hidden, update_min_steps=50_000
    ) as bar:
        for block in blocks:
            yield block
            bar.update(block.last - block.first + 1)


def exit_with_verdict(report: "Report", as_json: bool) -> NoReturn:
    if as_json:
        print_json({"ok": not report.fault_count, **vars(report)})
    else:
        for fault in report.faults:
            click.echo(f"FAULT: {printable(fault)}")
        archived = f", read from the verified checkpoint at {report.checkpoint:,}" if report.checkpoint else ""
        verdict = f"Faults: {report.fault_count:,}." if report.fault_count else "The books balance."
        click.echo(
            f"Records: {report.records:,}{archived}. Wallets: {report.wallets:,}. "
            f"Charges: {report.charges_checked:,}. {verdict}"
        )
    sys.exit(1 if report.fault_count else 0)
