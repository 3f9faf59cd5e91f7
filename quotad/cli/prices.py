"""`quotad prices`. The daemon only stores whole books: reading, comparing and editing them happen here."""

from pathlib import Path
from typing import Any, TextIO

import click

from quotad.cli._currency import Rates, currency_option, rate_option
from quotad.cli._options import data_option, json_option, option
from quotad.cli._output import print_json, print_table, time_text
from quotad.cli._price_books import (
    chosen_source,
    daemon_source,
    exchange_into,
    prices_option,
    read_file,
    version_option,
)
from quotad.cli._reconcile import reconcile
from quotad.cli._sync_prices import sync

_FILE = click.Path(dir_okay=False, path_type=Path)
_all_option = option("--all", "in_full", is_flag=True, help="List every model, however many there are.")
_note_option = option("--note", default="", help="Why, for the history.")
_channel_option = option("--channel", of="prices", metavar="NAME", help="Change what this channel costs you instead.")
_kind_option = option(
    "--kind",
    of="prices",
    default="",
    help="If FILE is a bare map, which of new-api's: ModelRatio, ModelPrice or so on.",
)
_with_option = option(
    "--with",
    "others",
    of="prices",
    multiple=True,
    metavar="KIND=FILE",
    help="Another bare map, such as CompletionRatio=completion.json.",
)
_dry_run_option = option("--dry-run", is_flag=True, help="Show the changes and make none.")


@click.group(commands=[reconcile, sync])
def prices() -> None:
    """Look at and change the price book.

    Each change makes a new version, which takes effect at once. Open holds keep the version that they were made with.
    """


@prices.command("list")
@click.argument("pattern", default="")
@prices_option
@version_option
@data_option
@json_option
def list_models(pattern: str, prices: Path | None, price_version: int | None, data: Path, as_json: bool) -> None:
    """List the groups, and the models whose names contain PATTERN (`*` is a wildcard)."""
    from msgspec import to_builtins

    from quotad.cli import _price_views as views
    from quotad.pricing.patterns import first_match
    from quotad.pricing.schema import decode_table

    source = chosen_source(prices, data, price_version)
    table = decode_table(source.document)
    wanted = [f"*{pattern.lower()}*".encode(errors="replace")]
    names = [name for name in table.models if first_match(wanted, name.lower())]
    if as_json:
        models = {name: to_builtins(table.models[name]) for name in names}
        sections: dict[str, Any] = {
            "groups": table.groups,
            "group_for_group": table.group_for_group,
            "tools": table.tools,
        }
        sections |= {"currency": table.currency, "rates": table.rates, "channels": to_builtins(table.channels)}
        print_json({"source": source.description, "price_version": source.version, **sections, "models": models})
    else:
        views.print_models(table, names)
        click.echo(f"Prices: {source.description}")


@prices.command()
@click.argument("model")
@prices_option
@version_option
@data_option
@json_option
def show(model: str, prices: Path | None, price_version: int | None, data: Path, as_json: bool) -> None:
    """Show every price that applies to MODEL."""
    from quotad.cli import _price_views as views
    from quotad.pricing.catalogue import Catalogue

    source = chosen_source(prices, data, price_version)
    catalogue = Catalogue(source.document)
    listing = catalogue.find(model) if model.isprintable() else None
    if listing is None:
        raise click.ClickException(f"unknown model {model!r} in {source.description}")
    fields = views.listing_fields(listing, catalogue.tool_prices(model, listing))
    if as_json:
        print_json({"model": model, "source": source.description, "price_version": source.version} | fields)
    else:
        views.print_listing(model, fields)
        click.echo(f"Prices: {source.description}")


@prices.command()
@click.argument("file", type=click.File("w", encoding="utf-8", lazy=True, atomic=True), default="-")
@prices_option
@version_option
@data_option
@json_option
def export(file: TextIO, prices: Path | None, price_version: int | None, data: Path, as_json: bool) -> None:
    """Write the book to FILE, or standard output, as TOML that you can edit and import."""
    from quotad.importers.prices import own_form
    from quotad.pricing.schema import decode_table

    source = chosen_source(prices, data, price_version)
    file.write((own_form.write_json if as_json else own_form.write)(decode_table(source.document)))
    click.echo(f"Exported {source.description}.", err=True)


@prices.command()
@click.argument("file", type=_FILE, required=False)
@_kind_option
@_with_option
@currency_option("prices", "The ledger's currency, if it is not the file's.")
@rate_option("prices")
@_all_option
@data_option
@json_option
def check(
    file: Path | None,
    kind: str,
    others: tuple[str, ...],
    currency: str,
    rates: Rates,
    in_full: bool,
    data: Path,
    as_json: bool,
) -> None:
    """Say what is wrong with FILE, would be left out, or would sell below cost. It needs no daemon.

    With no FILE, say what the daemon's book sells below cost.
    """
    from quotad.cli import _price_views as views
    from quotad.importers.prices.files import Exchange
    from quotad.pricing.losses import losses

    loaded = read_file(file, Exchange(currency, rates), kind, others) if file else None
    below_cost = list(losses((loaded or daemon_source(data)).document))
    if as_json:
        print_json((views.file_fields(loaded) if loaded else {}) | {"below_cost": [vars(loss) for loss in below_cost]})
        return
    if loaded:
        views.print_file(loaded, in_full=in_full)
    elif not below_cost:
        click.echo("No price in the book is below its cost.")
    views.print_losses(below_cost, in_full=in_full)


@prices.command()
@click.argument("old", required=False)
@click.argument("new", required=False)
@data_option
@json_option
def diff(old: str | None, new: str | None, data: Path, as_json: bool) -> None:
    """Compare two books, each a version number or a file.

    NEW is the current version by default, and OLD the one before it.
    """
    from quotad.cli import _price_views as views
    from quotad.pricing.changes import differences
    from quotad.pricing.schema import decode_table

    def document(name: str) -> bytes:
        if _is_version(name):
            return daemon_source(data, int(name)).document
        return read_file(Path(name), exchange_into(daemon_source(data)) if has_version else None).document

    if old is None or new is None:
        current = daemon_source(data).version
        old, new = old or str(max(current - 1, 1)), str(current)
    has_version = _is_version(old) or _is_version(new)
    changes = differences(decode_table(document(old)), decode_table(document(new)))
    if as_json:
        print_json({"old": old, "new": new, "changes": views.change_fields(changes)})
    else:
        views.print_changes(changes)


def _is_version(name: str) -> bool:
    return name.isascii() and name.isdigit() and 0 < int(name[:19]) < 10**18


@prices.command()
@option("--limit", type=click.IntRange(1), default=50, help="How many versions to list.")
@data_option
@json_option
def history(limit: int, data: Path, as_json: bool) -> None:
    """List the versions, newest first."""
    from quotad.cli._price_changes import latest_versions

    versions = latest_versions(data, limit)
    if as_json:
        print_json({"versions": versions})
    else:
        rows = [[str(entry.version), time_text(entry.create_time), entry.actor, entry.note] for entry in versions]
        print_table([["VERSION", "TIME", "BY", "NOTE"], *rows])


@prices.command("set")
@click.argument("name")
@click.argument("values", metavar="KEY=VALUE...", nargs=-1, required=True)
@_channel_option
@_note_option
@_dry_run_option
@data_option
@json_option
def set_values(
    name: str, values: tuple[str, ...], channel: str | None, note: str, dry_run: bool, data: Path, as_json: bool
) -> None:
    """Add or change a model, a group, a tool, a channel or a rate. An empty VALUE removes the key.

    \b
      quotad prices set my-model input=2.5 output=10      per million tokens
      quotad prices set my-model model_ratio=1.25 completion_ratio=4 cache_ratio=0.1
      quotad prices set my-painter per_call=0.04
      quotad prices set 'my-model-*' alias=my-model
      quotad prices set vip group_ratio=0.8
      quotad prices set vip group_ratio.gold=0.5          for accounts of group gold
      quotad prices set web_search tool_price=10          per thousand calls
      quotad prices set azure-eu cost_ratio=0.7           what a channel costs you
      quotad prices set openrouter stated_cost=true
      quotad prices set gpt-4o input=2 output=8 --channel azure-eu
      quotad prices set eur rate=1.08                     what one is worth in the ledger's currency
    """
    from quotad.cli._price_changes import Proposal
    from quotad.importers.prices.editing import on_channel, with_values
    from quotad.pricing.schema import PRICE_KINDS

    assignments = {key: value for key, equals, value in (text.partition("=") for text in values) if equals}
    if len(assignments) < len(values):
        raise click.UsageError("give KEY=VALUE, once for each key")
    proposal = Proposal(data, on_channel(channel, lambda table: with_values(table, name, assignments.items())))
    edited = proposal.table if channel is None else proposal.table.channels.get(channel)
    model = edited.models.get(name) if edited else None
    if model and model.rules and assignments.keys() & set(PRICE_KINDS):
        click.echo(f"Note: the rules of {name} keep their own prices. To change them, export and import.", err=True)
    proposal.finish(note or f"set {name} {' '.join(values)}{_on(channel)}", dry_run=dry_run, as_json=as_json)


def _on(channel: str | None) -> str:
    return "" if channel is None else f" --channel {channel}"


@prices.command()
@click.argument("models", nargs=-1, required=True)
@_channel_option
@_note_option
@_dry_run_option
@data_option
@json_option
def remove(models: tuple[str, ...], channel: str | None, note: str, dry_run: bool, data: Path, as_json: bool) -> None:
    """Remove MODELS and their aliases."""
    from quotad.cli._price_changes import Proposal
    from quotad.importers.prices.editing import on_channel, without_models

    proposal = Proposal(data, on_channel(channel, lambda table: without_models(table, models)))
    proposal.finish(note or f"remove {' '.join(models)}{_on(channel)}", dry_run=dry_run, as_json=as_json)


@prices.command()
@click.argument("version", type=click.IntRange(1, 2**63 - 1))
@_note_option
@_dry_run_option
@data_option
@json_option
def rollback(version: int, note: str, dry_run: bool, data: Path, as_json: bool) -> None:
    """Make a new version with the prices of VERSION."""
    from quotad.cli._price_changes import Proposal
    from quotad.pricing.schema import decode_table

    proposal = Proposal(data, lambda _: decode_table(daemon_source(data, version).document))
    proposal.finish(note or f"roll back to version {version}", dry_run=dry_run, as_json=as_json)


@prices.command("import")
@click.argument("file", type=_FILE)
@_kind_option
@_with_option
@option("--merge", is_flag=True, help="Keep the models and groups that FILE does not have.")
@option("--yes", "-y", is_flag=True, help="Apply the changes without asking.")
@rate_option("prices")
@_all_option
@_note_option
@_dry_run_option
@data_option
@json_option
def import_file(
    file: Path,
    kind: str,
    others: tuple[str, ...],
    merge: bool,
    yes: bool,
    rates: Rates,
    in_full: bool,
    note: str,
    dry_run: bool,
    data: Path,
    as_json: bool,
) -> None:
    """Replace the book with FILE, after showing what would change.

    FILE is quotad's own form, or one of new-api's, one-hub's or LiteLLM's. Groups, tools and channels stay if it
    has none.
    """
    from quotad.cli import _price_views as views
    from quotad.cli._price_changes import Proposal
    from quotad.importers.prices.editing import with_file
    from quotad.importers.prices.syncing import source_of

    if as_json and not (yes or dry_run):
        raise click.UsageError("--json cannot ask before it applies: add --yes or --dry-run")
    base = daemon_source(data)
    loaded = read_file(file, exchange_into(base, rates), kind, others)
    proposal = Proposal(
        data, lambda table: with_file(table, loaded.draft, keep_others=merge), source_of(loaded.draft, file), base
    )
    if not as_json:
        views.print_file(loaded, in_full=in_full)
    proposal.finish(
        note or f"import {file.name}",
        dry_run=dry_run,
        as_json=as_json,
        ask=not yes,
        in_full=in_full,
        fields=views.file_fields(loaded),
    )
