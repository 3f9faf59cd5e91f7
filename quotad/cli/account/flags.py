"""The flags that set an account's rules, and the messages that they make."""

from collections.abc import Callable
from datetime import UTC, datetime, timedelta, tzinfo
from typing import TYPE_CHECKING, Any

import click

from quotad import times
from quotad.cli._options import Command
from quotad.cli._values import Amount, Duration, Moment

if TYPE_CHECKING:
    from google.protobuf.timestamp_pb2 import Timestamp

    from quotad.v1.account_pb2 import AccountRules, AccountSpec, Budget, Period

Flags = dict[str, Any]

_RATE = click.IntRange(0, 10**15)
_UNITS = ("day", "week", "month")
_ALL_TIME = "total"
_PLAIN_RULES = (
    "group",
    "plan",
    "credit_line_quota",
    "unlimited",
    "low_balance_quota",
    "shadow",
    "requests_per_minute",
    "tokens_per_minute",
    "max_open_reservations",
)
_BUDGET_FLAGS = ("per", "time_zone", "start", "first_use", "models", "soft", "alert_percent", "budget")


def _together(*options: Callable[[Any], Any]) -> Callable[[Command], Command]:
    def declare(function: Command) -> Command:
        for option in reversed(options):
            function = option(function)
        return function

    return declare


wallet_flags = _together(
    click.option("--wallet", is_flag=True, help="Give it money of its own, though it has a parent."),
    click.option("--credit", "opening_quota", type=Amount(), help="Its wallet's first balance."),
)
place_flags = _together(
    click.option("--parent", default="", metavar="P", help="The account above it, whose limits bind it too."),
    wallet_flags,
)
label_flag = click.option("--label", metavar="TEXT", help="For people to read and find it by. '' clears it.")
reason_flag = click.option("--reason", default="", metavar="TEXT", help="Why, for `quotad changes`.")
rollover_flag = click.option("--rollover", type=Amount(), help="The most unused credit that a period hands on.")
offer_flags = _together(
    click.option("--group", metavar="G", help="The group used when a request names none. '' is the parent's."),
    click.option("--allow-model", "allowed_models", multiple=True, metavar="PATTERN", help="Only these. '*' is all."),
)
rule_flags = _together(
    click.option("--plan", metavar="P", help="Put it on this plan. '' takes it off."),
    click.option("--paid-until", metavar="TIME|forever", help="When the plan stops: 2030-01-31 (UTC), or 30d."),
    offer_flags,
    click.option("--expires", metavar="TIME|never", help="Refuse new holds from then on: 2030-01-31 (UTC), or 30d."),
    click.option("--allow-group", "allowed_groups", multiple=True, metavar="PATTERN", help="Only these. '*' is all."),
    click.option(
        "--ratio",
        "ratios",
        multiple=True,
        metavar="PATTERN=RATIO",
        help="For these models, a negotiated ratio that replaces the group's. PATTERN= removes it.",
    ),
    click.option("--credit-line", "credit_line_quota", type=Amount(), help="How far below zero holds may go."),
    click.option("--unlimited/--no-unlimited", default=None, help="Meter spending, and never refuse for money."),
    click.option("--low-balance", "low_balance_quota", type=Amount(), help="Alert at this balance. 0 is never."),
    click.option("--shadow/--no-shadow", default=None, help="Admit everything, and count what would be refused."),
)
period_flags = _together(
    click.option("--time-zone", metavar="ZONE", help="Of a day, week or month: Europe/Berlin. By default UTC."),
    click.option("--start", metavar="TIME", help="When some period starts. By default midnight, Monday, the 1st."),
)
limit_flags = _together(
    click.option("--spend", type=Amount(), help="Set a budget of this much."),
    click.option("--per", metavar="day|week|month|DURATION|total", help="The budget's period. By default all time."),
    period_flags,
    click.option("--first-use/--no-first-use", default=None, help="Start each DURATION at its first request."),
    click.option("--model", "models", multiple=True, metavar="PATTERN", help="The budget counts only these models."),
    click.option("--soft/--hard", default=None, help="A soft budget only warns."),
    click.option(
        "--alert-percent",
        type=click.IntRange(1, 100),
        multiple=True,
        help="Alert at this share of it. Repeat it for more. By default 80.",
    ),
    click.option("--budget", metavar="NAME", help="The budget's name. By default its period and models."),
    click.option("--requests-per-minute", type=_RATE, metavar="N", help="0 is no limit."),
    click.option("--tokens-per-minute", type=_RATE, metavar="N", help="0 is no limit."),
    click.option("--open-reservations", "max_open_reservations", type=_RATE, metavar="N", help="0 is no limit."),
)


def spec_from(name: str, flags: Flags) -> "AccountSpec":
    from quotad.v1.account_pb2 import AccountRules, AccountSpec

    rules, _ = rules_from(flags, AccountRules())
    return AccountSpec(
        name=name,
        label=flags.get("label") or "",
        parent=flags["parent"],
        wallet=flags["wallet"],
        opening_quota=flags["opening_quota"],
        rules=rules,
    )


def rules_from(flags: Flags, before: "AccountRules") -> tuple["AccountRules", list[str]]:
    """The rules that the flags give, and their paths for an update mask."""
    from quotad.v1.account_pb2 import AccountRules

    fields = {name: flags[name] for name in _PLAIN_RULES if flags.get(name) is not None}
    fields |= {name: patterns(flags[name]) for name in ("allowed_models", "allowed_groups") if flags.get(name)}
    if (expires := flags.get("expires")) is not None:
        fields["expire_time"] = None if expires == "never" else timestamp(expires)
    if (paid_until := flags.get("paid_until")) is not None:
        fields["paid_until_time"] = None if paid_until == "forever" else timestamp(paid_until)
    rules, paths = AccountRules(**fields), list(fields)
    for assignment in flags.get("ratios", ()):
        pattern, equals, ratio = assignment.rpartition("=")
        if not equals:
            raise click.UsageError(f"--ratio takes PATTERN=RATIO, such as 'gpt-*=0.8', and not {assignment!r}")
        if ratio:
            rules.ratios[pattern] = ratio
        paths.append(f"ratios.{pattern}")
    if flags.get("spend") is not None or any(flags.get(name) not in (None, ()) for name in _BUDGET_FLAGS):
        name = budget_name(flags)
        rules.budgets[name].CopyFrom(_budget(flags, before.budgets.get(name)))
        paths.append(f"budgets.{name}")
    return rules, paths


def budget_name(flags: Flags) -> str:
    return flags["budget"] or " ".join([flags["per"] or _ALL_TIME, *sorted(patterns(flags["models"]))])


def _budget(flags: Flags, before: "Budget | None") -> "Budget":
    """What the flags leave out stays as it was: losing a time zone would restart the count from zero."""
    from quotad.v1.account_pb2 import Budget

    if before is None and flags["spend"] is None:
        raise click.UsageError("a new budget needs --spend AMOUNT")
    budget = Budget()
    budget.MergeFrom(before or Budget())
    for field, flag in (("limit_quota", "spend"), ("soft", "soft")):
        if flags[flag] is not None:
            setattr(budget, field, flags[flag])
    if flags["alert_percent"]:
        budget.alert_percent, *budget.more_alert_percents[:] = sorted(set(flags["alert_percent"]))
    if flags["models"]:
        budget.models[:] = patterns(flags["models"])
    period = period_from(flags, budget.period)
    budget.ClearField("period")
    if flags["first_use"]:
        if period is None or period.unit or flags["start"]:
            raise click.UsageError("--first-use needs --per DURATION, such as 5h, and takes no --start")
        period.ClearField("start_time")
    if period is not None and (flags["first_use"] is not None or flags["start"]):
        period.from_first_use = bool(flags["first_use"])
    if period is not None:
        budget.period.CopyFrom(period)
    return budget


def period_from(flags: Flags, before: "Period") -> "Period | None":
    """None is all time."""
    from quotad.v1.account_pb2 import Period, PeriodUnit

    per, period = flags["per"], Period()
    if per in _UNITS:
        period.unit = PeriodUnit.Value(f"PERIOD_UNIT_{per.upper()}")
        period.time_zone = before.time_zone
    elif per not in (None, _ALL_TIME):
        period.every.FromMilliseconds(_length_ms(per))
        period.from_first_use = before.from_first_use
    if per is None or (period.unit, period.every) == (before.unit, before.every):
        period.CopyFrom(before)
    if not period.ByteSize():
        if flags["time_zone"] or flags["start"]:
            raise click.UsageError("--time-zone and --start need a period: give --per")
        return None
    if flags["time_zone"]:
        period.time_zone = flags["time_zone"]
    if flags["start"]:
        period.start_time.CopyFrom(timestamp(flags["start"], zone_named(period.time_zone)))
    return period


def _length_ms(per: str) -> int:
    try:
        return Duration().convert(per, None, None)
    except click.BadParameter:
        raise click.UsageError(f"--per takes day, week, month or a duration such as 5h, and not {per!r}") from None


def zone_named(name: str) -> tzinfo:
    try:
        return times.time_zone(name or "UTC")
    except ValueError as error:
        raise click.UsageError(str(error)) from None


def timestamp(text: str, zone: tzinfo = UTC) -> "Timestamp":
    from google.protobuf.timestamp_pb2 import Timestamp

    since_epoch = Moment(zone).convert(text, None, None) - datetime.fromtimestamp(0, UTC)
    return Timestamp(seconds=since_epoch // timedelta(seconds=1), nanos=since_epoch.microseconds // 1000 * 1_000_000)


def patterns(given: tuple[str, ...]) -> list[str]:
    """Each may be a list with commas. None at all means everything."""
    each = [pattern.strip() for item in given for pattern in item.split(",")]
    return [] if "*" in each else list(dict.fromkeys(each))
