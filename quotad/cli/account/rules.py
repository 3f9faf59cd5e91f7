"""Commands that create an account or change its rules. None of them can change a balance."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from quotad.cli._admin import admin_service
from quotad.cli._values import money
from quotad.cli.account import flags as flag_sets
from quotad.cli.account.command import command, confirm, report
from quotad.wording import accounts as wording

if TYPE_CHECKING:
    from quotad.v1.account_pb2 import Account, AccountRules

name_argument = click.argument("name")


@command("create")
@name_argument
@flag_sets.place_flags
@flag_sets.rule_flags
@flag_sets.limit_flags
def create(name: str, data: Path, as_json: bool, **flags: Any) -> None:
    """Create an account. With no parent it has a wallet."""
    from quotad.v1.admin_pb2 import CreateAccountsRequest

    request = CreateAccountsRequest(accounts=[flag_sets.spec_from(name, flags)])
    with admin_service(data) as admin:
        admin.CreateAccounts(request)
    account = _read(data, name)
    wallet = account.wallet or "a wallet above"
    funds = f"has {money(account.balance_quota)}" if account.wallet == name else f"spends from {wallet}"
    report(as_json, account, f"Created {name}, in group {account.group}. It {funds}.")


@command("regroup")
@name_argument
@click.argument("group")
def regroup(name: str, group: str, data: Path, as_json: bool) -> None:
    """Change the group that an account's requests use when they name none."""
    account = _set_one(data, name, group=group)
    report(as_json, account, f"{name} is in group {account.group}.")


@command("disable")
@name_argument
def disable(name: str, data: Path, as_json: bool) -> None:
    """Refuse new holds on an account and beneath it, at once."""
    report(as_json, _set_one(data, name, disabled=True), f"{name} is disabled. Open holds can still be committed.")


@command("enable")
@name_argument
def enable(name: str, data: Path, as_json: bool) -> None:
    """Undo `disable`."""
    account = _set_one(data, name, disabled=False)
    report(as_json, account, f"{name} is {'closed for good' if account.rules.closed else 'enabled'}.")


@command("close")
@name_argument
@click.option("--yes", is_flag=True, help="Do not ask first.")
def close(name: str, yes: bool, data: Path, as_json: bool) -> None:
    """Refuse new holds on an account and beneath it, for good."""
    if not yes:
        confirm(f"Close {_read(data, name).name} for good? Its name can never be used again.")
    report(as_json, _set_one(data, name, closed=True), f"{name} is closed. Late Commits are still booked.")


@command("set")
@name_argument
@flag_sets.rule_flags
def set_rules(name: str, data: Path, as_json: bool, **flags: Any) -> None:
    """Change an account's expiry, allowed models, ratios, credit line or shadow mode."""
    from quotad.v1.account_pb2 import AccountRules

    account = _update(data, name, *flag_sets.rules_from(flags, AccountRules()))
    report(as_json, account, *wording.listed(f"The rules of {name}", wording.rules(account.rules)))


@command("limit")
@name_argument
@flag_sets.limit_flags
@click.option("--remove", multiple=True, metavar="BUDGET", help="Remove the budget of this name.")
def limit(name: str, remove: tuple[str, ...], data: Path, as_json: bool, **flags: Any) -> None:
    """Set a budget or a rate limit, which binds the account and everything beneath it.

    A budget that exists keeps what it has spent, and any setting that is not given.
    """
    before = _read(data, name).rules
    rules, paths = flag_sets.rules_from(flags, before)
    if set(remove) & set(rules.budgets):
        raise click.UsageError("a budget cannot be both set and removed")
    account = _update(data, name, rules, paths + [f"budgets.{budget}" for budget in remove])
    lines = wording.listed(f"The limits of {name}", wording.limits(account.rules))
    for budget in rules.budgets:
        old, new = before.budgets.get(budget), account.rules.budgets[budget]
        if old and (old.period, old.models) != (new.period, new.models):
            lines.append(f'Budget "{budget}" has another period or other models, so it counts again from zero.')
    report(as_json, account, *lines)


def _read(data: Path, name: str) -> "Account":
    from quotad.v1.admin_pb2 import GetAccountRequest

    with admin_service(data) as admin:
        return admin.GetAccount(GetAccountRequest(account=name)).account


def _set_one(data: Path, name: str, **rule: Any) -> "Account":
    from quotad.v1.account_pb2 import AccountRules

    return _update(data, name, AccountRules(**rule), list(rule))


def _update(data: Path, name: str, rules: "AccountRules", paths: list[str]) -> "Account":
    from google.protobuf.field_mask_pb2 import FieldMask

    from quotad.v1.admin_pb2 import UpdateAccountRequest

    if not paths:
        raise click.UsageError("give something to change")
    request = UpdateAccountRequest(account=name, rules=rules, update_mask=FieldMask(paths=dict.fromkeys(paths)))
    with admin_service(data) as admin:
        return admin.UpdateAccount(request).account


COMMANDS = (create, regroup, disable, enable, close, set_rules, limit)
