"""Rules, budgets and grants in plain words."""

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING

from quotad.wording.values import money, time_text

if TYPE_CHECKING:
    from quotad.v1.account_pb2 import Account, AccountRules, Budget, BudgetRaise, GrantStanding, Period, RateStanding
    from quotad.v1.plan_pb2 import Plan

_STATES = ("", "", "expired", "disabled", "closed")
_UNITS = ("", "a day", "a week", "a month")
_LENGTHS_MS = {"day": 86_400_000, "hour": 3_600_000, "minute": 60_000, "second": 1000, "millisecond": 1}


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def listed(heading: str, lines: Iterator[str]) -> list[str]:
    indented = [f"  {line}" for line in lines]
    return [f"{heading}:", *indented] if indented else [f"{heading}: none."]


def labelled(name: str, label: str) -> str:
    return f"{name} ({label})" if label else name


def named(account: "Account") -> str:
    return labelled(account.name, account.label)


def standing(account: "Account") -> str:
    """With the accounts above it counted."""
    return _STATES[account.state] or "shadow" * account.shadow


def in_effect(account: "Account") -> "AccountRules":
    return account.rules_in_effect if account.HasField("rules_in_effect") else account.rules


def rules_of(account: "Account") -> Iterator[str]:
    """Its own, and then those that it has from its plan."""
    own = list(rules(account.rules))
    yield from own
    yield from (f"{line}, by its plan" for line in rules(in_effect(account)) if line not in own)


def plan(terms: "Plan") -> Iterator[str]:
    if terms.HasField("grant"):
        given = terms.grant
        models = f" for {', '.join(given.models)}" * bool(given.models)
        rollover = f", of which up to {money(given.rollover_quota)} rolls over" * bool(given.rollover_quota)
        yield f"A grant of {money(given.quota)} {period(given.renewal)}{models}{rollover}"
    yield from rules(terms.rules)
    yield from limits(terms.rules)


def raised(terms: "BudgetRaise") -> str:
    return f"{money(terms.extra_quota)} of that is a raise, until {time_text(terms.expire_time)}"


def state(rules: "AccountRules") -> str:
    return "closed" if rules.closed else "disabled" if rules.disabled else "shadow" if rules.shadow else ""


def rules(own: "AccountRules") -> Iterator[str]:
    if own.closed or own.disabled:
        yield state(own).capitalize()
    if own.plan:
        paid = f", paid until {time_text(own.paid_until_time)}" if own.HasField("paid_until_time") else ""
        yield f"Plan {own.plan}{paid}"
    if own.group:
        yield f"Group {own.group}"
    if own.HasField("expire_time"):
        yield f"Expires at {time_text(own.expire_time)}"
    if own.allowed_models:
        yield f"Only the models {', '.join(own.allowed_models)}"
    if own.allowed_groups:
        yield f"Only the groups {', '.join(own.allowed_groups)}"
    for pattern, ratio in sorted(own.ratios.items()):
        yield f"Ratio {ratio} for {pattern}, in place of the group's"
    if own.unlimited:
        yield "Unlimited: spending is metered, and the balance never refuses it"
    if own.credit_line_quota:
        yield f"A credit line of {money(own.credit_line_quota)}"
    if own.low_balance_quota:
        yield f"An alert when the balance falls to {money(own.low_balance_quota)}"
    if own.shadow:
        yield "Shadow mode: every Reserve is admitted"


def limits(own: "AccountRules") -> Iterator[str]:
    for name in sorted(own.budgets):
        extra = f"; {raised(own.raises[name])}" if name in own.raises else ""
        yield f'Budget "{name}": {budget(own.budgets[name])}{extra}'
    if own.requests_per_minute:
        yield f"{count(own.requests_per_minute, 'request')} a minute"
    if own.tokens_per_minute:
        yield f"{count(own.tokens_per_minute, 'token')} a minute"
    if own.max_open_reservations:
        yield count(own.max_open_reservations, "open reservation")


def budget(terms: "Budget", worded: Callable[[int], str] = money) -> str:
    words = f"{worded(terms.limit_quota)} {period(terms.period) if terms.HasField('period') else 'in all'}"
    if terms.models:
        words += f" for {', '.join(terms.models)}"
    return words + ", which only warns" * terms.soft


def period(span: "Period") -> str:
    if span.unit:
        return f"{_UNITS[span.unit]} ({span.time_zone or 'UTC'})"
    length_ms = span.every.ToMilliseconds()
    unit = next(unit for unit, unit_ms in _LENGTHS_MS.items() if length_ms % unit_ms == 0)
    length = count(length_ms // _LENGTHS_MS[unit], unit)
    return f"in {length} from first use" if span.from_first_use else f"every {length}"


def grant(standing: "GrantStanding") -> str:
    return f"{standing.grant.id}: {'; '.join(grant_facts(standing))}"


def grant_facts(standing: "GrantStanding", worded: Callable[[int], str] = money) -> list[str]:
    """What is left comes first."""
    terms = standing.grant
    renews = terms.HasField("renewal") and standing.end_time != terms.expire_time
    parts = [
        f"{worded(standing.remaining_quota)} left of {worded(terms.quota)}"
        + (f" {period(terms.renewal)}" if terms.HasField("renewal") else ""),
        f"{worded(standing.held_quota)} held" if standing.held_quota else "",
        f"up to {worded(terms.rollover_quota)} rolls over" if terms.rollover_quota else "",
        f"priority {terms.priority}" if terms.priority else "",
        f"for {', '.join(terms.models)}" if terms.models else "",
        f"in the groups {', '.join(terms.groups)}" if terms.groups else "",
    ]
    if standing.ended:
        parts.append("ended, and expires when it is freed")
    elif standing.HasField("end_time"):
        parts.append(f"{'renews' if renews else 'expires'} at {time_text(standing.end_time)}")
    return list(filter(None, parts))


def rate(standing: "RateStanding") -> str:
    uses = [
        (standing.requests, standing.requests_per_minute, "requests a minute"),
        (standing.tokens, standing.tokens_per_minute, "tokens a minute"),
        (standing.open_reservations, standing.max_open_reservations, "open reservations"),
    ]
    return f"{standing.account}: " + ", ".join(f"{used:,} of {limit:,} {what}" for used, limit, what in uses if limit)
