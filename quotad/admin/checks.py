"""Validates what operators send, so that nothing in the journal can upset the ledger later."""

import re
from collections.abc import Sequence

from google.protobuf.timestamp_pb2 import Timestamp

from quotad.admin.actor import Actor
from quotad.admin.actor import check_reason as check_reason
from quotad.constants import LAST_SECOND, MAX_NAME_BYTES
from quotad.ledger.commands.plans import plan_named
from quotad.pricing.decimals import parse_ratio
from quotad.refusals import Refused, invalid
from quotad.times import time_zone
from quotad.v1.account_pb2 import AccountRules, Budget, Grant, Period, PeriodUnit
from quotad.v1.plan_pb2 import Plan

MAX_PATTERNS = 1000
MAX_BUDGETS = 16
MAX_RULES_BYTES = 256 << 10
MAX_GRANT_BYTES = 32 << 10
MAX_RATE = 10**15
MAX_PERIOD_SECONDS = 100 * 366 * 86_400

WALLET_RULES = ("credit_line_quota", "unlimited", "low_balance_quota")
_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069]")


def check_name(field: str, name: str) -> None:
    if not name:
        raise invalid(f"{field} is required")
    if len(name.encode()) > MAX_NAME_BYTES:
        raise invalid(f"{field} is longer than {MAX_NAME_BYTES} bytes")
    if _CONTROL.search(name) or name != name.strip():
        raise invalid(f"{field} {name!r} has a control character, or a space at one end")


def check_label(actor: Actor, label: str) -> None:
    if label:
        actor.ledger.require_format(2, "A label")
        check_name("label", label)


def existing_plan(actor: Actor, name: str) -> Plan:
    plan = plan_named(actor.state, name)
    if not (plan.version and actor.sees_plan(name)):
        raise Refused("UNKNOWN_PLAN", f'unknown plan "{name[:MAX_NAME_BYTES]}"')
    return plan


def check_positive(field: str, quota: int) -> None:
    if quota <= 0:
        raise invalid(f"{field} must be above zero, not {quota}")


def checked_rules(actor: Actor, rules: AccountRules, has_wallet: bool, before: AccountRules | None = None) -> bytes:
    """The stored form of an account's rules. It completes `rules` in place; `before` is what they replace."""
    rules.DiscardUnknownFields()
    # Rules from before this limit can still be changed, and the account stopped.
    _check_size("the rules are", rules.ByteSize(), _most_rules_bytes(rules, before))
    for descriptor, value in rules.ListFields():
        field = descriptor.name
        if field in WALLET_RULES and not has_wallet:
            raise Refused("NO_WALLET", f"{field} needs an account with a wallet of its own")
        if field == "group":
            if before is None or value != before.group:
                _check_group(actor, value)
        elif field == "plan":
            if before is None or value != before.plan:
                _check_plan(actor, value, has_wallet)
        elif field == "paid_until_time":
            _complete_paid_date(rules, before)
        elif field == "raises":
            _complete_raises(actor, rules, before)
        elif field == "expire_time":
            _check_time(field, value)
        elif field in ("allowed_models", "allowed_groups"):
            _check_patterns(field, value)
        elif field == "ratios":
            _complete_ratios(rules)
        elif field == "budgets":
            _complete_budgets(actor, rules, before)
        elif value < 0 or (value > MAX_RATE and not field.endswith("_quota")):
            raise invalid(f"{field} is out of range: {value}")
    return rules.SerializeToString(deterministic=True)


def complete_grant(actor: Actor, grant: Grant) -> None:
    check_positive("grant.quota", grant.quota)
    _check_size("the grant is", grant.ByteSize(), MAX_GRANT_BYTES)
    check_reason(grant.reason)
    _check_patterns("grant.models", grant.models)
    _check_patterns("grant.groups", grant.groups)
    if grant.rollover_quota:
        actor.ledger.require_format(2, "Rollover")
        if grant.rollover_quota < 0 or not grant.HasField("renewal"):
            raise invalid("grant.rollover_quota needs a renewal, and must not be negative")
    if grant.renewal.from_first_use:
        raise invalid("grant.renewal: only a budget's period can start at first use")
    if grant.HasField("renewal"):
        _complete_period(actor, "grant.renewal", grant.renewal)
    if grant.HasField("expire_time"):
        _check_time("grant.expire_time", grant.expire_time)
        if grant.expire_time.ToMilliseconds() <= actor.ledger.now_ms:
            raise invalid(f"grant.expire_time {grant.expire_time.ToJsonString()} has passed")


def check_plan_grant(actor: Actor, grant: Grant) -> None:
    if grant.id or grant.HasField("expire_time") or not grant.HasField("renewal"):
        raise invalid("a plan's grant needs a renewal, and takes no id or expire_time")
    has_start = grant.renewal.HasField("start_time")
    complete_grant(actor, grant)
    if not has_start:  # Each account has its own.
        grant.renewal.ClearField("start_time")


def _check_plan(actor: Actor, name: str, has_wallet: bool) -> None:
    if existing_plan(actor, name).HasField("grant") and not has_wallet:
        raise Refused("NO_WALLET", f'plan "{name}" has a grant, so it needs an account with a wallet of its own')


def _complete_paid_date(rules: AccountRules, before: AccountRules | None) -> None:
    """Leaving a plan drops the date."""
    _check_time("paid_until_time", rules.paid_until_time)
    if not rules.plan:
        if not (before and before.plan and before.paid_until_time == rules.paid_until_time):
            raise invalid("paid_until_time needs a plan")
        rules.ClearField("paid_until_time")


def _complete_raises(actor: Actor, rules: AccountRules, before: AccountRules | None) -> None:
    """It drops those that have run out, or lost their budget, since they were set."""
    actor.ledger.require_format(2, "Raising a budget for a while")
    of_plan = plan_named(actor.state, rules.plan).rules.budgets
    for name, raised in list(rules.raises.items()):
        field = f'the raise of budget "{name[:MAX_NAME_BYTES]}"'
        check_positive(f"{field}: extra_quota", raised.extra_quota)
        _check_time(f"{field}: expire_time", raised.expire_time)
        has_budget = name in rules.budgets or name in of_plan
        if not has_budget or raised.expire_time.ToMilliseconds() <= actor.ledger.now_ms:
            if not (before and before.raises.get(name) == raised):
                raise invalid(f"{field}: {'expire_time must be ahead' if has_budget else 'there is no such budget'}")
            del rules.raises[name]


def _most_rules_bytes(rules: AccountRules, before: AccountRules | None) -> int:
    stops = AccountRules(disabled=rules.disabled, closed=rules.closed).ByteSize()
    had = before.ByteSize() - AccountRules(disabled=before.disabled, closed=before.closed).ByteSize() if before else 0
    return max(MAX_RULES_BYTES, had) + stops


def _check_size(subject: str, size: int, most: int) -> None:
    """Every call on the account matches its patterns, while other tenants wait."""
    if size > most:
        raise invalid(f"{subject} {size:,} bytes, and may be {most:,} at most")


def _check_group(actor: Actor, group: str) -> None:
    if not actor.state.has_group(group):
        raise Refused("UNKNOWN_GROUP", f'unknown group "{group}"')


def _check_time(field: str, time: Timestamp) -> None:
    if not (0 <= time.seconds <= LAST_SECOND and 0 <= time.nanos < 10**9):
        raise invalid(f"{field} must be between the years 1970 and 9998")


def _check_patterns(field: str, patterns: Sequence[str]) -> None:
    if len(patterns) > MAX_PATTERNS:
        raise invalid(f"{field} has {len(patterns)} entries, and {MAX_PATTERNS} at most")
    for pattern in patterns:
        check_name(f"an entry of {field}", pattern)


def _complete_ratios(rules: AccountRules) -> None:
    _check_patterns("ratios", list(rules.ratios))
    for pattern, ratio in list(rules.ratios.items()):
        try:
            rules.ratios[pattern] = parse_ratio(ratio)
        except ValueError as error:
            raise invalid(f'the ratio for "{pattern}": {error}') from None


def _complete_budgets(actor: Actor, rules: AccountRules, before: AccountRules | None) -> None:
    if len(rules.budgets) > MAX_BUDGETS:
        raise invalid(f"there are {len(rules.budgets)} budgets, and {MAX_BUDGETS} at most")
    for name, budget in rules.budgets.items():
        check_name("a budget's name", name)
        field = f'budget "{name}"'
        if budget.limit_quota < 0:
            raise invalid(f"{field}: limit_quota is negative")
        if not 0 <= budget.alert_percent <= 100:
            raise invalid(f"{field}: alert_percent must be from 1 to 100")
        if not all(1 <= percent <= 100 for percent in set(budget.more_alert_percents)):
            raise invalid(f"{field}: each of more_alert_percents must be from 1 to 100")
        budget.more_alert_percents[:] = sorted(set(budget.more_alert_percents))
        _check_patterns(f"{field}: models", budget.models)
        budget.models[:] = sorted(set(budget.models))
        stored = before.budgets.get(name) if before else None
        # A stored period is not checked again: a zone that is no longer accepted must not block other changes.
        if budget.HasField("period") and not (stored and stored.HasField("period") and stored.period == budget.period):
            _keep_start(budget, stored)
            _complete_period(actor, field, budget.period)


def _keep_start(budget: Budget, before: Budget | None) -> None:
    """Setting a budget again with no start time must not restart it."""
    period = budget.period
    if (
        before
        and period.HasField("every")
        and period.every == before.period.every
        and not (period.HasField("start_time") or period.from_first_use or before.period.from_first_use)
    ):
        period.start_time.CopyFrom(before.period.start_time)


def _complete_period(actor: Actor, field: str, period: Period) -> None:
    if period.HasField("every") == bool(period.unit) or period.unit not in PeriodUnit.values():
        raise invalid(f"{field}: a period needs either a unit (day, week or month) or a length")
    if period.HasField("start_time"):
        _check_time(f"{field}: start_time", period.start_time)
    if period.from_first_use:
        actor.ledger.require_format(2, "A period from first use")
        if period.unit or period.HasField("start_time"):
            raise invalid(f"{field}: a period from first use needs a length, and takes no start_time")
    if period.unit:
        _complete_time_zone(field, period)
        return
    if period.time_zone:
        raise invalid(f"{field}: a period of fixed length takes no time zone")
    if not (1 <= period.every.seconds <= MAX_PERIOD_SECONDS and 0 <= period.every.nanos < 10**9):
        raise invalid(f"{field}: a period lasts from a second to 100 years")
    if not (period.HasField("start_time") or period.from_first_use):
        period.start_time.FromMilliseconds(actor.ledger.now_ms)


def _complete_time_zone(field: str, period: Period) -> None:
    if period.time_zone == "UTC":
        period.time_zone = ""
    if period.time_zone:
        try:
            time_zone(period.time_zone)
        except ValueError as error:
            raise invalid(f"{field}: {error}") from None
