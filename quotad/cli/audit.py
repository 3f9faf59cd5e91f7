import sys
from collections.abc import Iterable, Iterator
from pathlib import Path

import click

from quotad.cli._options import data_option, json_option
from quotad.cli._output import print_json, print_table, printable
from quotad.cli._values import dollars
from quotad.ledger.groups import Group
from quotad.store.directory import DataDirectory
from quotad.store.errors import StoreError

LABELS = {
    "credits": "  Credits",
    "debits": "- Debits",
    "charges": "- Charges",
    "refunds": "+ Refunds",
    "expired": "- Expired credit",
    "balance": "= Balances",
    "held": "  Held",
}


@click.command()
@data_option
@json_option
def audit(data: Path, as_json: bool) -> None:
    """Prove from the journal that the books balance, and price every charge again.

    It changes nothing, and works with or without the daemon running. It exits with 1 if anything is wrong.
    """
    from quotad.audit.audit import audit_directory

    try:
        report = audit_directory(DataDirectory(data), _with_progress)
    except (StoreError, OSError) as error:
        raise click.ClickException(str(error)) from error
    if as_json:
        print_json({"ok": not report.fault_count, **vars(report)})
    else:
        rows = [(label, f"{report.totals[name]:,}", dollars(report.totals[name])) for name, label in LABELS.items()]
        print_table(rows, right_aligned=(1, 2))
        for fault in report.faults:
            click.echo(f"FAULT: {printable(fault)}")
        verdict = f"Faults: {report.fault_count:,}." if report.fault_count else "The books balance."
        click.echo(
            f"Records: {report.records:,}. Wallets: {report.wallets:,}. Charges: {report.charges_checked:,}. {verdict}"
        )
    sys.exit(1 if report.fault_count else 0)


def _with_progress(groups: Iterable[Group], last: int) -> Iterator[Group]:
    hidden = last < 1_000_000 or not sys.stderr.isatty()
    with click.progressbar(
        length=last, label="Auditing", file=sys.stderr, hidden=hidden, update_min_steps=50_000
    ) as bar:
        for group in groups:
            yield group
            bar.update(group.last - group.first + 1)
