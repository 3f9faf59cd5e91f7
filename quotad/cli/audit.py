from pathlib import Path
from typing import TYPE_CHECKING

import click

from quotad.cli._books import exit_with_verdict, store_errors, with_progress
from quotad.cli._currency import use_currency
from quotad.cli._options import data_option, json_option, option, store_option
from quotad.cli._output import print_table
from quotad.cli._values import dollars
from quotad.currency import Currency
from quotad.store.directory import DataDirectory

if TYPE_CHECKING:
    from quotad.audit.audit import Report

LABELS = {
    "opening": "  At the checkpoint",
    "credits": "+ Credits",
    "debits": "- Debits",
    "charges": "- Charges",
    "refunds": "+ Refunds",
    "expired": "- Expired credit",
    "balance": "= Balances",
    "held": "  Held",
}


@click.command()
@data_option
@option(
    "--archives",
    type=click.Path(exists=True, path_type=Path),
    multiple=True,
    help="An archive, or a directory of them, to check from the first record. Repeat it for more.",
)
@store_option
@json_option
def audit(data: Path, archives: tuple[Path, ...], store: str | None, as_json: bool) -> None:
    """Prove from the journal that the books balance, and price every charge again.

    It changes nothing, and works with or without the daemon running. It exits with 1 if anything is wrong.
    """
    from quotad.audit.audit import audit_directory
    from quotad.store.archives import SUFFIX, archives_in

    paths = [path for given in archives for path in (archives_in(given) if given.is_dir() else [given])]
    if archives and not paths:
        raise click.ClickException(f"there is no *{SUFFIX} file in {archives[0]}")
    with store_errors():
        report = audit_directory(DataDirectory(data, store), with_progress, paths)
    use_currency(Currency(report.currency))
    if not as_json:
        names = [name for name in LABELS if name != "opening" or report.checkpoint]
        rows = [(LABELS[name], f"{report.totals[name]:,}", dollars(report.totals[name])) for name in names]
        print_table(rows, right_aligned=(1, 2))
        _print_costs(report)
    exit_with_verdict(report, as_json)


def _print_costs(report: "Report") -> None:
    from quotad.wording.margins import cost_text

    rows = [
        (name, f"{sums['charges']:,}", f"{sums['unknown_charges']:,}", cost_text(str(sums["cost_quota"])))
        for name, sums in report.channels.items()
    ]
    if rows:
        print_table([("CHANNEL", "CHARGES", "COST UNKNOWN", "COST"), *rows], right_aligned=(1, 2, 3))
