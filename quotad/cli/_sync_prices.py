"""`quotad prices sync`."""

from decimal import Decimal
from pathlib import Path

import click

from quotad.cli._admin import admin_service
from quotad.cli._currency import Rates, rate_option
from quotad.cli._options import data_option, json_option, option
from quotad.cli._output import printable
from quotad.cli._price_books import as_cli_errors, daemon_source, exchange_into

_NAMES_SHOWN = 20


@click.command()
@click.argument("source")
@option(
    "--max-factor",
    of="sync",
    type=click.FloatRange(1, 1e9),
    default=3,
    help="Hold back a model if one of its prices would rise or fall by more than this factor.",
)
@option("--take", "taken", of="sync", multiple=True, metavar="MODEL", help="Take SOURCE's prices for MODEL regardless.")
@option("--timeout", of="sync", type=click.FloatRange(0.1, 3600), default=60, help="Seconds to wait for a URL.")
@rate_option("sync")
@option("--dry-run", is_flag=True, help="Show the changes and make none.")
@data_option
@json_option
def sync(
    source: str,
    max_factor: float,
    taken: tuple[str, ...],
    timeout: float,
    rates: Rates,
    dry_run: bool,
    data: Path,
    as_json: bool,
) -> None:
    """Add and update models from SOURCE, a URL or a file in any form that `import` reads. It suits a timer.

    It removes nothing, and keeps groups, tool fees, channels and the prices that were set by hand. A large change
    is held back, and raises an alert. A source that is down, empty or cut short changes nothing.
    """
    from quotad.cli._price_changes import Proposal, latest_versions
    from quotad.importers.prices import syncing
    from quotad.importers.prices.download import fetch_prices, without_secrets
    from quotad.pricing.schema import decode_table
    from quotad.wording.prices import shown

    base = daemon_source(data)
    with as_cli_errors():
        draft = fetch_prices(source, timeout, exchange_into(base, rates)).draft
        if not draft.models or max_factor != max_factor:
            raise ValueError("--max-factor must be a number" if draft.models else "the source has no models")
        if missing := set(taken) - draft.models.keys():
            raise ValueError(f"--take: the source has no model {min(missing)!r}")
    sources = (draft.form, syncing.source_of(draft, Path(source)))
    by_hand = syncing.set_by_hand(latest_versions(data, 2**62), lambda at: daemon_source(data, at).document, sources)
    plan = syncing.plan(decode_table(base.document), draft, by_hand, Decimal(str(max_factor)), taken)
    plan.table.rates = draft.rates
    held_back = {
        name: f"{name}: {move.what} {shown(move.old or '0')} -> {shown(move.new) if move.new else 'none'}"
        for name, move in plan.held_back.items()
    }
    if held_back and not dry_run:
        _raise_alerts(data, base.document, base.version, list(held_back.values()))
    if not as_json:
        _print_unchanged(plan.kept, list(held_back.values()))
    Proposal(data, lambda _: plan.table, draft.form if taken else syncing.SYNCED, base).finish(
        f"sync {without_secrets(source)}",
        dry_run=dry_run,
        as_json=as_json,
        in_full=False,
        fields={"kept": plan.kept, "held_back": held_back, "left_out": draft.left_out},
    )


def _raise_alerts(data: Path, document: bytes, version: int, details: list[str]) -> None:
    """By setting the prices to what they are."""
    from quotad.admin.prices import MAX_HELD_BACK
    from quotad.cli._price_changes import clipped
    from quotad.v1.admin_pb2 import SetPricesRequest

    if len(details) > MAX_HELD_BACK:
        details[MAX_HELD_BACK - 1 :] = [f"{len(details) - MAX_HELD_BACK + 1} more models"]
    with admin_service(data) as admin:
        admin.SetPrices(SetPricesRequest(document=document, base_version=version, held_back=map(clipped, details)))


def _print_unchanged(kept: list[str], held_back: list[str]) -> None:
    if kept:
        more = f" and {len(kept) - _NAMES_SHOWN:,} more" * (len(kept) > _NAMES_SHOWN)
        click.echo(printable(f"Kept as set by hand: {', '.join(kept[:_NAMES_SHOWN])}{more}"))
    for detail in held_back:
        click.echo(printable(f"Held back {detail}"))
    if kept or held_back:
        click.echo("--take MODEL applies the source's prices for one of these.")
