"""`quotad prices reconcile`."""

import json
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from quotad.cli._options import data_option, json_option, option
from quotad.cli._output import printable
from quotad.cli._price_books import as_cli_errors, chosen_source, prices_option, version_option

if TYPE_CHECKING:
    from quotad.importers.reconcile.reconciler import Finding, Summary

_CAUSES_SHOWN = 20
_OUTCOMES = {
    "matched": "charged the same",
    "different": "charged differently",
    "refused": "that quotad would refuse",
    "unreadable": "unreadable",
    "without_usage": "skipped: flat fees, and tasks' deposits and adjustments",
    "other_types": "skipped: top-ups, refunds, errors and other rows that are not charges",
    "repeated": "skipped: repeats of an earlier row",
}


@click.command()
@click.argument("log", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@prices_option
@version_option
@option("--summary", "summary_only", is_flag=True, help="Print only the totals.")
@data_option
@json_option
def reconcile(
    log: Path, prices: Path | None, price_version: int | None, summary_only: bool, data: Path, as_json: bool
) -> None:
    """Re-price an export of new-api's log, and list each row that differs, with the reason.

    LOG is the JSON of /api/log/, JSON lines, or a CSV of the logs table. Nothing is changed.
    """
    from quotad.importers.reconcile.exports import read_records
    from quotad.importers.reconcile.reconciler import Reconciler
    from quotad.pricing.book import Book

    source = chosen_source(prices, data, price_version)
    reconciler = Reconciler(Book(source.document, source.version))
    findings = (finding for finding in reconciler.findings(read_records(log)) if not summary_only)
    with as_cli_errors():
        (_print_json if as_json else _print_text)(findings, reconciler.summary, source.description)
    if count := reconciler.summary.unreadable:
        first = printable(reconciler.summary.first_unreadable)
        raise click.ClickException(f"{log}: {count:,} of its rows could not be read. The first is {first}")


def _print_text(findings: Iterable["Finding"], summary: "Summary", prices: str) -> None:
    sys.stdout.writelines(printable(_describe(finding)) + "\n" for finding in findings)
    click.echo(f"\n{summary.rows:,} rows, priced by {printable(prices)}")
    for outcome, words in _OUTCOMES.items():
        if count := getattr(summary, outcome):
            click.echo(f"{count:>11,} {words}")
    difference = summary.quota - summary.logged_quota
    click.echo(f"Of those priced, new-api charged {summary.logged_quota:,} points", nl=False)
    click.echo(f" and quotad would charge {summary.quota:,} ({difference:+,}).")
    causes = _causes(summary)
    if causes:
        click.echo(f"\n{'Rows':>11} {'Difference':>14}  Model: reasons")
    for cause in causes[:_CAUSES_SHOWN]:
        label = printable(f"{cause['model'] or '-'}: {', '.join(cause['reasons'])}")
        click.echo(f"{cause['rows']:>11,} {cause['difference']:>+14,}  {label}")
    if len(causes) > _CAUSES_SHOWN:
        click.echo(f"and {len(causes) - _CAUSES_SHOWN:,} more, which --json lists")


def _describe(finding: "Finding") -> str:
    place = f"{finding.place} (id {finding.id})" if finding.id else finding.place
    reasons = "; ".join(reason.text for reason in finding.reasons)
    if finding.logged_quota is None:
        return f"{place}: unreadable: {reasons}"
    ours = "refused" if finding.quota is None else f"quotad {finding.quota} ({finding.difference:+})"
    return f"{place}, {finding.model} in {finding.group}: logged {finding.logged_quota}, {ours}: {reasons}"


def _print_json(findings: Iterable["Finding"], summary: "Summary", prices: str) -> None:
    """One document, written a row at a time."""
    opening = '{"rows": ['
    for finding in findings:
        fields = {name: getattr(finding, name) for name in ("place", "id", "model", "group", "logged_quota", "quota")}
        fields |= {"difference": finding.difference, "reasons": [reason._asdict() for reason in finding.reasons]}
        sys.stdout.write(f"{opening or ','}\n{json.dumps(fields)}")
        opening = ""
    totals = {name: getattr(summary, name) for name in ("rows", *_OUTCOMES, "logged_quota", "quota")}
    click.echo(f'{opening}\n], "summary": {json.dumps(totals | {"prices": prices, "causes": _causes(summary)})}}}')


def _causes(summary: "Summary") -> list[dict[str, Any]]:
    return [
        {"model": model, "reasons": codes, "rows": rows, "difference": summary.difference_by_cause[codes, model]}
        for (codes, model), rows in summary.rows_by_cause.most_common()
    ]
