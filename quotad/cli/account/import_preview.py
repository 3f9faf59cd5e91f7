"""What `quotad account import` is about to do, with every amount in money."""

from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

from quotad.wording import accounts as wording
from quotad.wording.accounts import count, labelled
from quotad.wording.values import money

if TYPE_CHECKING:
    from quotad.importers.accounts.intake import Intake
    from quotad.v1.account_pb2 import AccountRules
    from quotad.v1.account_transfer_pb2 import ImportAccountsResponse, PortableAccount

SHOWN = 20


def preview(intake: "Intake", outcome: "ImportAccountsResponse", shown: int | None) -> Iterator[str]:
    """`shown` is the most lines in a list, or None for all."""
    request, ledger = intake.request, intake.conversion.ledger
    if outcome.repeated:
        yield f"This sync ({request.sync_id}) took effect earlier. To post it again, give it a new --id."
        return
    for code in sorted(intake.conversion.used):
        yield f"Amounts in {code} are converted at 1 {code} = {ledger.rate_of(code)} {ledger.code}."
    rows = {account.name: account for account in request.accounts}

    def named(name: str) -> str:
        return labelled(name, rows[name].label)

    def listed(heading: str, number: int, lines: Iterable[str]) -> Iterator[str]:
        if number:
            yield heading
            yield from (f"  {line}" for _, line in zip(range(shown or number), lines, strict=False))
        if shown and number > shown:
            yield f"  and {number - shown:,} more, which --dry-run lists"

    yield from listed(
        f"{count(len(outcome.created), 'new account')}, with "
        f"{money(sum(_worth(rows[name]) for name in outcome.created))} in all:",
        len(outcome.created),
        (_described(named(name), _amounts(rows[name])) for name in outcome.created),
    )
    if outcome.existing_count:
        yield f"{count(outcome.existing_count, 'account')} here already."
    fate = "to be adjusted" if request.sync_id or request.after_switch else "left alone without --sync"
    balances = sorted(outcome.balances, key=lambda each: -abs(each.source_quota - each.balance_quota))
    net = sum(each.source_quota - each.balance_quota for each in balances)
    yield from listed(
        f"{count(len(balances), 'different balance')}, {fate}, by {money(net)} in all:",
        len(balances),
        (f"{named(each.account)}: {_change(each.balance_quota, each.source_quota)}" for each in balances),
    )
    yield from listed(
        f"{count(len(outcome.grants), 'different grant')}, {fate}:",
        len(outcome.grants),
        (
            f"{named(each.account)}, {each.id}{', ended' * each.ended}: "
            f"{_change(each.remaining_quota, each.source_quota)}"
            for each in outcome.grants
        ),
    )
    yield from listed(
        f"{count(len(outcome.payments), 'new payment')}, of {money(sum(each.quota for each in outcome.payments))}:",
        len(outcome.payments),
        (f"{named(each.account)}, {each.id}: {money(each.quota)}" for each in outcome.payments),
    )
    yield from listed(
        f"{count(len(outcome.rules), 'change')} of rules or labels, {fate}:",
        len(outcome.rules),
        (
            _described(named(each.account), [", ".join(each.paths), *_limits(rows[each.account].rules)])
            for each in outcome.rules
        ),
    )
    yield from omissions(intake.omitted, shown)


def _described(name: str, facts: Iterable[str]) -> str:
    return f"{name}: {'; '.join(facts)}".removesuffix(": ")


def _change(here: int, source: int) -> str:
    return f"{money(here)} here, {money(source)} in the file: {'+' * (source > here)}{money(source - here)}"


def _worth(account: "PortableAccount") -> int:
    return account.balance_quota + sum(grant.remaining_quota for grant in account.grants)


def _amounts(account: "PortableAccount") -> Iterator[str]:
    if not (account.wallet or account.name.startswith(account.parent)):
        yield f"beneath {account.parent}"
    if account.HasField("balance_quota"):
        yield f"balance {money(account.balance_quota)}"
    yield from (f"grant {wording.grant(standing)}" for standing in account.grants if not standing.ended)
    yield from _limits(account.rules)


def _limits(rules: "AccountRules") -> Iterator[str]:
    if rules.unlimited:
        yield "unlimited wallet"
    yield from (f"budget {wording.budget(rules.budgets[name])}" for name in sorted(rules.budgets))
    if rules.credit_line_quota:
        yield f"credit line {money(rules.credit_line_quota)}"
    if rules.low_balance_quota:
        yield f"alert at {money(rules.low_balance_quota)}"


def omissions(omitted: dict[str, list[str]], shown: int | None = SHOWN) -> Iterator[str]:
    if omitted:
        yield "Not carried over:"
    for what, names in omitted.items():
        more = f" and {len(names) - shown:,} more" if shown and len(names) > shown else ""
        yield f"  {what}: {', '.join(names[:shown])}{more}" if names else f"  {what}"
