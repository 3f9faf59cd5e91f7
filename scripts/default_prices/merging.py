"""Makes one model of two tables' entries, and lists each price on which they differ.

Both are asked for their prices in every period, time of day, service tier and context length that either knows.
"""

import itertools
from collections.abc import Iterator
from datetime import datetime, timedelta
from decimal import Context, Decimal
from typing import NamedTuple

from msgspec.structs import replace

from quotad.pricing.decimals import bounded_text, plain
from quotad.pricing.schedule import Schedule
from quotad.pricing.schema import SERVICE_TIERS, UNIT_KINDS, Model, Numbers, Rule
from quotad.pricing.tiers import Prices, conditions, schedule_of, with_fallbacks

# The tables round a price that does not end, such as $0.08333…, at different places.
TOLERANCE = Decimal("0.005")
DERIVED = Context(prec=10)
WEDNESDAY, SATURDAY = 2, 5

# A service tier, and the context length above which the prices apply.
Cell = tuple[str | None, int | None]
Cells = dict[Cell, Prices]
STANDARD: Cell = (None, None)


class Difference(NamedTuple):
    kind: str
    when: str
    first: Decimal
    second: Decimal

    def __str__(self) -> str:
        return f"{self.kind} ({self.when or 'standard'}): {plain(self.first)} or {plain(self.second)}"


def merged(first: Model, second: Model, now: datetime) -> tuple[Model, list[Difference]]:
    """Follows `first` where they differ. A price that one lacks is the other's, and one that both lack is derived."""
    differences: list[Difference] = []
    rules = [rule for model in (first, second) for rule in model.rules if not (rule.options or rule.uses)]
    priced: list[Rule] = []
    for period, instant in _periods(rules, now):
        ours = _cells(first, instant)
        theirs = _in_step(_cells(second, instant), ours, conditions(period), differences)
        tiers = [tier for tier in SERVICE_TIERS if any(tier == known for known, _ in (*ours, *theirs))]
        bounds = sorted({bound for _, bound in (*ours, *theirs) if bound is not None}, reverse=True)
        cells: Cells = {}
        for cell in itertools.product([None, *tiers], [None, *bounds]):
            when = conditions(_rule(period, cell, {}))
            stated = _either(ours.get(cell, {}), theirs.get(cell, {}), when, differences)
            cells[cell] = _completed(stated, cell, cells)
        priced += [_rule(period, cell, cells[cell]) for cell in itertools.product([*tiers, None], [*bounds, None])]
    tools = _either(_decimals(first.tools), _decimals(second.tools), "tool", differences)
    standard = priced.pop().prices
    chosen = [rule for model in (first, second) for rule in model.rules if rule.options or rule.uses]
    model = Model(
        prices=standard,
        rules=tuple(replace(rule, prices=standard | rule.prices) for rule in (*chosen, *priced)),
        tools={name: plain(fee) for name, fee in tools.items()},
        bounds=second.bounds | first.bounds,
    )
    return model, differences


def weekend_differences(model: Model, other: Model, now: datetime) -> Iterator[Difference]:
    """`merged` looks only at a Wednesday."""
    for hour in range(24) if any(rule.hours for rule in (*model.rules, *other.rules)) else ():
        instant = _next(now, SATURDAY).replace(hour=hour)
        ours, theirs = (_cells(each, instant)[STANDARD].get("input") for each in (model, other))
        if ours and theirs and ours != theirs:
            yield Difference("input", f"Saturday {hour:02}:00", ours, theirs)


def _next(start: datetime, weekday: int) -> datetime:
    return (start + timedelta(days=(weekday - start.weekday() - 1) % 7 + 1)).replace(hour=0, minute=0)


def _periods(rules: list[Rule], now: datetime) -> Iterator[tuple[Rule, datetime]]:
    """The conditions on time, latest and narrowest first, each with an instant that meets it."""
    starts = sorted({rule.since for rule in rules if rule.since and datetime.fromisoformat(rule.since) > now})
    spans = sorted({span for rule in rules if not rule.weekdays for span in rule.hours})
    for since in [*reversed(starts), ""]:
        day = datetime.fromisoformat(since) if since else now
        day = _next(day, WEDNESDAY) if spans else day
        for span in spans:
            yield Rule(since=since, hours=(span,), prices={}), day.replace(hour=int(span[:2]), minute=int(span[3:5]))
        peak = Schedule(Rule(hours=tuple(spans), prices={}))
        hours = (day + timedelta(hours=hour) for hour in range(24))
        yield Rule(since=since, prices={}), next(at for at in hours if not (spans and _includes(peak, at)))


def _includes(schedule: Schedule | None, instant: datetime) -> bool:
    return schedule is None or schedule.includes(int(instant.timestamp()) // 60)


def _cells(model: Model, instant: datetime) -> Cells:
    cells: Cells = {}
    for rule in (*model.rules, Rule(prices=model.prices)):
        if not (rule.options or rule.uses) and _includes(schedule_of(rule), instant):
            # LiteLLM writes 0 where a provider adds nothing to the input price for a cache write.
            prices = {kind: price for kind, price in _decimals(rule.prices).items() if price or kind != "cache_write"}
            cells.setdefault((rule.service_tier, rule.context_above), prices)
    return cells


def _in_step(theirs: Cells, ours: Cells, when: str, differences: list[Difference]) -> Cells:
    """A table that has the wrong input price is out of date. Only the factors of its service tiers are still of use."""
    old, new = theirs[STANDARD], ours[STANDARD]
    if "input" not in old or "input" not in new or _agree(old["input"], new["input"]):
        return theirs
    _either(new, old, when, differences)
    return {
        (tier, bound): {
            kind: DERIVED.divide(price * new[kind], old[kind])
            for kind, price in prices.items()
            if kind in new and old.get(kind)
        }
        for (tier, bound), prices in theirs.items()
        if bound is None
    }


def _either(ours: Prices, theirs: Prices, when: str, differences: list[Difference]) -> Prices:
    shared = sorted(ours.keys() & theirs.keys())
    differences += [Difference(k, when, ours[k], theirs[k]) for k in shared if not _agree(ours[k], theirs[k])]
    return theirs | ours


def _agree(first: Decimal, second: Decimal) -> bool:
    return abs(first - second) <= TOLERANCE * first


def _completed(stated: Prices, cell: Cell, cells: Cells) -> Prices:
    """A kind with no price moves as input or output does from the standard price, and as its tier does."""
    if cell == STANDARD:
        return stated
    tier, bound = cell
    standard, prices = cells[STANDARD], {}
    for kind, price in standard.items():
        like = "output" if kind == "reasoning" or kind.endswith("output") else "input"
        if tier and bound and price:
            price = DERIVED.divide(cells[tier, None][kind] * cells[None, bound][kind], price)
        elif like in stated and standard.get(like) and kind not in UNIT_KINDS:
            price = DERIVED.divide(price * stated[like], standard[like])
        prices[kind] = price
    return prices | {kind: price for kind, price in stated.items() if kind in with_fallbacks(standard)}


def _rule(period: Rule, cell: Cell, prices: Prices) -> Rule:
    texts = {kind: bounded_text(price) for kind, price in prices.items()}
    return replace(period, service_tier=cell[0], context_above=cell[1], prices=texts)


def _decimals(numbers: Numbers) -> Prices:
    return {name: Decimal(number) for name, number in numbers.items()}
