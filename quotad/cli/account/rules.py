"""Commands that create an account or change its rules. None of them can change a balance."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from quotad.cli._admin import admin_service
from quotad.cli._values import Amount, money
from quotad.cli.account import flags as flag_sets
from quotad.cli.account.command import command, confirm, report
from quotad.wording import accounts as wording

if TYPE_CHECKING:
    from quotad.v1.account_pb2 import Account, AccountRules

name_argument = click.argument("name")


@command("create")
@name_argument
@flag_sets.label_flag
@flag_sets.place_flags
@flag_sets.rule_flags
@flag_sets.limit_flags
@flag_sets.reason_flag
def create(name: str, reason: str, data: Path, as_json: bool, **flags: Any) -> None:
    """Create an account. With no parent it has a wallet."""
    from quotad.v1.admin_pb2 import CreateAccountsRequest

    request = CreateAccountsRequest(accounts=[flag_sets.spec_from(name, flags)], reason=reason)
    with admin_service(data) as admin:
        admin.CreateAccounts(request)
    account = _read(data, name)
    wallet = account.wallet or "a wallet above"
    funds = f"has {money(account.balance_quota)}" if account.wallet == name else f"spends from {wallet}"
    report(as_json, account, f"Created {wording.named(account)}, in group {account.group}. It {funds}.")


@command("regroup")
@name_argument
@click.argument("group")
@flag_sets.reason_flag
def regroup(name: str, group: str, reason: str, data: Path, as_json: bool) -> None:
    """Change the group that an account's requests use when they name none."""
    account = _set_one(data, name, reason, group=group)
    report(as_json, account, f"{name} is in group {account.group}.")


@command("disable")
@name_argument
@flag_sets.reason_flag
def disable(name: str, reason: str, data: Path, as_json: bool) -> None:
    """Refuse new holds on an account and beneath it, at once."""
    account = _set_one(data, name, reason, disabled=True)
    report(as_json, account, f"{name} is disabled. Open holds can still be committed.")


@command("enable")
@name_argument
@flag_sets.reason_flag
def enable(name: str, reason: str, data: Path, as_json: bool) -> None:
    """Undo `disable`."""
    account = _set_one(data, name, reason, disabled=False)
    report(as_json, account, f"{name} is {'closed for good' if account.rules.closed else 'enabled'}.")


@command("close")
@name_argument
@click.option("--yes", is_flag=True, help="Do not ask first.")
@flag_sets.reason_flag
def close(name: str, yes: bool, reason: str, data: Path, as_json: bool) -> None:
    """Refuse new holds on an account and beneath it, for good."""
    if not yes:
        confirm(f"Close {wording.named(_read(data, name))} for good? Its name can never be used again.")
    report(as_json, _set_one(data, name, reason, closed=True), f"{name} is closed. Late Commits are still booked.")


@command("set")
@name_argument
@flag_sets.label_flag
@flag_sets.rule_flags
@flag_sets.reason_flag
def set_rules(name: str, label: str | None, reason: str, data: Path, as_json: bool, **flags: Any) -> None:
    """Change an account's label, plan, expiry, allowed models, ratios, credit line or shadow mode."""
    from quotad.v1.account_pb2 import AccountRules

    account = _update(data, name, *flag_sets.rules_from(flags, AccountRules()), reason, label)
    report(as_json, account, *wording.listed(f"The rules of {wording.named(account)}", wording.rules(account.rules)))


@command("limit")
@name_argument
@flag_sets.limit_flags
@click.option("--remove", multiple=True, metavar="BUDGET", help="Remove the budget of this name.")
@flag_sets.reason_flag
def limit(name: str, remove: tuple[str, ...], reason: str, data: Path, as_json: bool, **flags: Any) -> None:
    """Set a budget or a rate limit, which binds the account and everything beneath it.

    A budget that exists keeps what it has spent, and any setting that is not given.
    """
    before = _read(data, name).rules
    rules, paths = flag_sets.rules_from(flags, before)
    if set(remove) & set(rules.budgets):
        raise click.UsageError("a budget cannot be both set and removed")
    account = _update(data, name, rules, paths + [f"budgets.{budget}" for budget in remove], reason)
    lines = wording.listed(f"The limits of {name}", wording.limits(wording.in_effect(account)))
    for budget in rules.budgets:
        old, new = before.budgets.get(budget), account.rules.budgets[budget]
        if old and (old.period, old.models) != (new.period, new.models):
            lines.append(f'Budget "{budget}" has another period or other models, so it counts again from zero.')
    report(as_json, account, *lines)


@command("raise")
@name_argument
@click.argument("budget")
@click.argument("amount", type=Amount())
@click.option("--until", metavar="TIME", help="When the budget goes back: 2030-01-31 (UTC), or 3d.")
@flag_sets.reason_flag
def raise_budget(
    name: str, budget: str, amount: int, until: str | None, reason: str, data: Path, as_json: bool
) -> None:
    """Add AMOUNT to a budget, the account's own or its plan's, for a while. It replaces any raise, and 0 ends one."""
    from quotad.v1.account_pb2 import AccountRules, BudgetRaise

    rules = AccountRules()
    if amount:
        if until is None:
            raise click.UsageError("a raise needs --until TIME. `account limit` changes a budget for good.")
        rules.raises[budget].CopyFrom(BudgetRaise(extra_quota=amount, expire_time=flag_sets.timestamp(until)))
    account = _update(data, name, rules, [f"raises.{budget}"], reason)
    report(as_json, account, *wording.listed(f"The limits of {name}", wording.limits(wording.in_effect(account))))


def _read(data: Path, name: str) -> "Account":
    from quotad.v1.admin_pb2 import GetAccountRequest

    with admin_service(data) as admin:
        return admin.GetAccount(GetAccountRequest(account=name)).account


def _set_one(data: Path, name: str, reason: str, **rule: Any) -> "Account":
    from quotad.v1.account_pb2 import AccountRules

    return _update(data, name, AccountRules(**rule), list(rule), reason)


def _update(
    data: Path, name: str, rules: "AccountRules", paths: list[str], reason: str, label: str | None = None
) -> "Account":
    from google.protobuf.field_mask_pb2 import FieldMask

    from quotad.v1.admin_pb2 import UpdateAccountRequest

    if not paths and label is None:
        raise click.UsageError("give something to change")
    mask = FieldMask(paths=dict.fromkeys(paths))
    request = UpdateAccountRequest(account=name, rules=rules, update_mask=mask, label=label, reason=reason)
    with admin_service(data) as admin:
        return admin.UpdateAccount(request).account


COMMANDS = (create, regroup, disable, enable, close, set_rules, limit, raise_budget)
