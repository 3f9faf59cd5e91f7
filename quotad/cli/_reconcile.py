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
from quotad.wording.values import dollars, money

if TYPE_CHECKING:
    from quotad.importers.reconcile.reconciler import Finding, Summary

_CAUSES_SHOWN = 20
_MODELS_SHOWN = 4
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
    totals: list[int] = []
    findings = (finding for finding in reconciler.findings(read_records(log, totals)) if not summary_only)
    with as_cli_errors():
        (_print_json if as_json else _print_text)(findings, reconciler.summary, source.description, totals)
    if count := reconciler.summary.unreadable:
        first = printable(reconciler.summary.first_unreadable)
        raise click.ClickException(f"{log}: {count:,} of its rows could not be read. The first is {first}")


def _missing(summary: "Summary", totals: list[int]) -> int:
    """The log grows while its pages are fetched, so the least total is the one that they should cover."""
    return max(min(totals, default=0) - (summary.rows - summary.repeated), 0)


def _print_text(findings: Iterable["Finding"], summary: "Summary", prices: str, totals: list[int]) -> None:
    sys.stdout.writelines(printable(_describe(finding)) + "\n" for finding in findings)
    click.echo(f"\n{summary.rows:,} rows, priced by {printable(prices)}")
    for outcome, words in _OUTCOMES.items():
        if count := getattr(summary, outcome):
            click.echo(f"{count:>11,} {words}")
    if missing := _missing(summary, totals):
        click.echo(f"{missing:>11,} NOT CHECKED: the log has {min(totals):,} rows. Add its other pages to the file.")
    difference = summary.quota - summary.logged_quota
    click.echo(f"Of those priced, new-api charged {summary.logged_quota:,} points", nl=False)
    click.echo(f" and quotad would charge {summary.quota:,} ({difference:+,}).")
    if summary.refused:
        click.echo(f"For those that quotad would refuse, new-api charged {money(summary.refused_quota)}.")
    causes = _causes(summary)
    if causes:
        click.echo(f"\n{'Rows':>11} {'Difference':>14}  Model: reasons")
    for cause in causes[:_CAUSES_SHOWN]:
        label = printable(f"{cause['model'] or '-'}: {', '.join(cause['reasons'])}")
        change = "no price" if cause["difference"] is None else f"{cause['difference']:+,}"
        click.echo(f"{cause['rows']:>11,} {change:>14}  {label}")
    if len(causes) > _CAUSES_SHOWN:
        click.echo(f"and {len(causes) - _CAUSES_SHOWN:,} more, which --json lists")
    if doubts := _doubts(summary):
        click.echo(f"\n{'Rows':>11} {'At stake':>14}  What the log cannot show")
    for doubt in doubts:
        models = ", ".join(doubt["models"][:_MODELS_SHOWN]) + ", ..." * (len(doubt["models"]) > _MODELS_SHOWN)
        label = printable(f"{doubt['code']}: {dollars(doubt['at_stake'])} {doubt['text']} ({models})")
        click.echo(f"{doubt['rows']:>11,} {doubt['at_stake']:>+14,}  {label}")


def _describe(finding: "Finding") -> str:
    place = f"{finding.place} (id {finding.id})" if finding.id else finding.place
    reasons = "; ".join(reason.text for reason in finding.reasons)
    if finding.logged_quota is None:
        return f"{place}: unreadable: {reasons}"
    ours = "refused" if finding.quota is None else f"quotad {finding.quota} ({finding.difference:+})"
    return f"{place}, {finding.model} in {finding.group}: logged {finding.logged_quota}, {ours}: {reasons}"


def _print_json(findings: Iterable["Finding"], summary: "Summary", prices: str, totals: list[int]) -> None:
    """One document, written a row at a time."""
    opening = '{"rows": ['
    for finding in findings:
        fields = {name: getattr(finding, name) for name in ("place", "id", "model", "group", "logged_quota", "quota")}
        fields |= {"difference": finding.difference, "reasons": [reason._asdict() for reason in finding.reasons]}
        sys.stdout.write(f"{opening or ','}\n{json.dumps(fields)}")
        opening = ""
    fields = {name: getattr(summary, name) for name in ("rows", *_OUTCOMES, "logged_quota", "quota", "refused_quota")}
    fields |= {"missing": _missing(summary, totals), "prices": prices}
    fields |= {"causes": _causes(summary), "doubts": _doubts(summary)}
    click.echo(f'{opening}\n], "summary": {json.dumps(fields)}}}')


def _causes(summary: "Summary") -> list[dict[str, Any]]:
    return [
        {
            "model": model,
            "reasons": codes,
            "rows": rows,
            "logged_quota": summary.logged_by_cause[codes, model],
            "difference": summary.difference_by_cause.get((codes, model)),
        }
        for (codes, model), rows in summary.rows_by_cause.most_common()
    ]


def _doubts(summary: "Summary") -> list[dict[str, Any]]:
    from quotad.importers.reconcile.doubts import TEXTS

    return [
        {"code": code, "text": TEXTS[code], **vars(doubt), "models": sorted(doubt.models)}
        for code, doubt in sorted(summary.doubts.items(), key=lambda item: -abs(item[1].at_stake))
    ]
