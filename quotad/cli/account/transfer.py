"""`quotad account import` and `export`."""

import gc
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from quotad.cli._admin import admin_service
from quotad.cli._currency import Rates, currency_option, ledger_currency, rate_option
from quotad.cli._output import plain, print_json, printable
from quotad.cli._progress import counted
from quotad.cli._values import money
from quotad.cli.account.command import command, confirm, report
from quotad.cli.account.listing import pages
from quotad.wording.accounts import count

if TYPE_CHECKING:
    from quotad.importers.accounts.intake import Intake
    from quotad.v1.account_transfer_pb2 import ImportAccountsResponse, PortableAccount

SHOWN = 20
FILE = click.Path(dir_okay=False, path_type=Path)


@command("import")
@click.argument("files", nargs=-1, required=True, type=FILE)
@click.option("--parent", default="", metavar="P", help="Put the files' roots beneath this account, with wallets.")
@click.option("--sync", is_flag=True, help="Also bring accounts that exist to the files' balances and rules.")
@click.option("--id", metavar="ID", help="A sync's id, which takes effect once. By default made from the content.")
@click.option("--reason", default="import --sync", metavar="TEXT", help="Labels a sync's adjustments.")
@currency_option("account import", "Whose points the files have, where they do not say. new-api's are USD by default.")
@rate_option("account import")
@click.option("--dry-run", is_flag=True, help="Preview, and change nothing.")
@click.option("--yes", is_flag=True, help="Do not ask first.")
def import_accounts(files: tuple[Path, ...], dry_run: bool, yes: bool, data: Path, as_json: bool, **flags: Any) -> None:
    """Create accounts from CSV or JSON, or from new-api's users and tokens: all of them, or none.

    It previews and asks first. Accounts that exist are left alone, unless --sync is given.
    """
    intake = _read(files, **flags)
    request = intake.request
    request.apply = yes and not dry_run
    with admin_service(data) as admin:
        outcome = admin.ImportAccounts(request)
        intake.omit(outcome.omissions)
        syncs = bool(request.sync_id and outcome.existing_count)
        changes = not outcome.repeated and bool(outcome.created or syncs)
        asks = changes and not (yes or dry_run)
        if asks or not as_json:
            click.echo("\n".join(map(printable, _preview(intake, outcome))), err=as_json)
        if asks:
            confirm("Apply this import?")
            request.apply = True
            request.preview.SetInParent()
            request.preview.balances.extend(outcome.balances)
            outcome = admin.ImportAccounts(request)
    applied = request.apply and changes and not outcome.repeated
    if as_json:
        omissions = [{"what": what, "accounts": names} for what, names in intake.omitted.items()]
        print_json(plain(outcome) | {"omissions": omissions, "sync_id": request.sync_id, "applied": applied})
    else:
        click.echo("Imported." if applied else "Nothing was changed.")


def _read(
    files: tuple[Path, ...], parent: str, sync: bool, id: str | None, reason: str, currency: str, rates: Rates
) -> "Intake":
    from quotad.importers.accounts import BulkError
    from quotad.importers.accounts.conversion import Conversion
    from quotad.importers.accounts.files import read_accounts

    if id is not None and not (sync and id):
        raise click.UsageError("--id needs --sync, and must not be empty")
    try:
        conversion = Conversion(ledger_currency().with_rates(rates), currency)
    except ValueError as error:
        raise click.BadParameter(printable(str(error)), param_hint="--rate") from None
    gc.disable()  # Rows make no cycles, and walking them again and again would double the time.
    try:
        intake = read_accounts(files, conversion)
    except BulkError as error:
        raise click.ClickException(printable(str(error))) from None
    finally:
        gc.enable()
    if parent:
        intake.place_beneath(parent)
    if sync:
        intake.request.sync_id, intake.request.reason = id or f"sync-{intake.digest()}", reason
    return intake


def _preview(intake: "Intake", outcome: "ImportAccountsResponse") -> Iterator[str]:
    request = intake.request
    if outcome.repeated:
        yield f"This sync ({request.sync_id}) took effect earlier. To post it again, give it a new --id."
        return
    ledger = intake.conversion.ledger
    for code in sorted(intake.conversion.used):
        yield f"Amounts in {code} are converted at 1 {code} = {ledger.rate_of(code)} {ledger.code}."
    created = set(outcome.created)
    opening = sum(_worth(account) for account in request.accounts if account.name in created)
    yield f"{count(len(created), 'new account')}, with {money(opening)} in all{_some(list(outcome.created))}"
    if outcome.existing_count:
        yield f"{count(outcome.existing_count, 'account')} here already."
    fate = "to be adjusted" if request.sync_id else "left alone without --sync"
    if outcome.balances:
        net = sum(each.source_quota - each.balance_quota for each in outcome.balances)
        yield f"{count(len(outcome.balances), 'different balance')}, {fate}, by {money(net)} in all. The largest:"
        for each in sorted(outcome.balances, key=lambda each: -abs(each.source_quota - each.balance_quota))[:SHOWN]:
            difference = each.source_quota - each.balance_quota
            yield f"  {each.account}: {each.balance_quota:,} here, {each.source_quota:,} in the file: {difference:+,}"
    if outcome.rules:
        yield f"{count(len(outcome.rules), 'account')} with different rules, {fate}:"
        yield from (f"  {rules.account}: {', '.join(rules.paths)}" for rules in outcome.rules[:SHOWN])
    yield from _omissions(intake.omitted)
    if max(len(outcome.balances), len(outcome.rules), *map(len, intake.omitted.values())) > SHOWN:
        yield "--dry-run --json gives every list in full."


def _worth(account: "PortableAccount") -> int:
    return account.balance_quota + sum(grant.remaining_quota for grant in account.grants)


def _omissions(omitted: dict[str, list[str]]) -> Iterator[str]:
    if omitted:
        yield "Not carried over:"
        yield from (f"  {what}{_some(names)}" for what, names in omitted.items())


def _some(names: list[str]) -> str:
    more = f" and {len(names) - SHOWN:,} more" if len(names) > SHOWN else ""
    return f": {', '.join(names[:SHOWN])}{more}" if names else ""


@command("export")
@click.argument("file", required=False, type=FILE)
@click.option("--under", default="", metavar="NAME", help="Only this account and those beneath it.")
def export_accounts(file: Path | None, under: str, data: Path, as_json: bool) -> None:
    """Write accounts, balances, rules and grants in the form that `import` reads.

    It goes to FILE or to standard output: as JSON with --json or a name that ends in .json, and otherwise as CSV.
    """
    if file and file.exists() and not file.is_file():
        raise click.UsageError("FILE must be an ordinary file. Leave it out to write to standard output.")
    from quotad.importers.accounts import writing
    from quotad.importers.accounts.intake import Intake
    from quotad.store.files import write_whole
    from quotad.v1.account_transfer_pb2 import ExportAccountsRequest

    exported, request = Intake(), ExportAccountsRequest(under=under)
    accounts = exported.request.accounts
    with admin_service(data) as admin:
        for page in counted(pages(admin.ExportAccounts, request), "accounts", lambda page: len(page.accounts)):
            accounts.extend(page.accounts)
            exported.omit(page.omissions)
    exported.omitted["history, receipts, the ids of past credits, test accounts, prices and the template"] = []
    in_json = as_json or (file is not None and file.suffix.lower() == ".json")
    # Without the mark, Excel does not read CSV as UTF-8.
    encoding = "utf-8-sig" if file and not in_json else "utf-8"
    content = (writing.as_json if in_json else writing.as_csv)(accounts, ledger_currency().code).encode(encoding)
    if file is None:
        click.echo(content, nl=False)
    else:
        try:
            write_whole(file, content)
        except OSError as error:
            raise click.ClickException(printable(f"{file}: {error.strerror}")) from None
        written = {"file": str(file), "accounts": len(accounts)}
        report(as_json, written, f"Wrote {count(len(accounts), 'account')} to {file}.")
    click.echo("\n".join(map(printable, _omissions(exported.omitted))), err=True)


COMMANDS = (import_accounts, export_accounts)
