"""Reads LiteLLM's model_prices_and_context_window.json."""

from collections.abc import Iterator
from datetime import UTC, datetime
from decimal import Decimal
from typing import Any

from msgspec.structs import replace

from quotad.importers.prices.draft import Draft, Inexpressible, PriceFileError, mapping, number, quoted
from quotad.importers.prices.litellm_choices import PricedRule, Row, bounds_of, search_prices, with_choices
from quotad.importers.prices.litellm_keys import Grid, option_of, read_grid
from quotad.pricing.decimals import bounded_text, product
from quotad.pricing.schedule import MINUTES_A_DAY, instant_text, read_span
from quotad.pricing.schema import WEEKDAYS, Model, Numbers, Rule
from quotad.pricing.tiers import Prices, with_fallbacks
from quotad.times import time_zone

_NOT_MODELS = ("sample_spec", "fallback_generalizations")
# These providers move to the long-context price at the threshold, not above it.
_INCLUSIVE_THRESHOLDS = ("xai",)
_ALWAYS = Rule(prices={})


def recognises(content: dict[str, Any]) -> bool:
    marks = ("litellm_provider", "input_cost_per_token", "output_cost_per_token")
    return any(isinstance(row, dict) and not row.keys().isdisjoint(marks) for row in content.values())


def read(content: dict[str, Any]) -> Draft:
    draft, aliases = Draft("LiteLLM's table"), {}
    for name, value in content.items():
        if name in _NOT_MODELS:
            continue
        place = f"model {quoted(name)}"
        row = mapping(value, place)
        try:
            if "*" in name:
                raise Inexpressible("`*` in this name would be a wildcard here")
            if "alias_of" in row:
                aliases[name] = str(row["alias_of"])
                continue
            draft.add(name, _model(name, row, place))
        except Inexpressible as reason:
            draft.left_out[name] = str(reason)
        except PriceFileError:
            raise
        except ValueError as error:
            raise PriceFileError(f"{place}: {error}") from None
        else:
            _add_remarks(draft, name, row)
    for name, target in aliases.items():
        if target in draft.models:
            draft.add(name, Model(alias=draft.models[target].alias or target))
        else:
            draft.left_out[name] = "it is an alias of a model that is not in the book"
    return draft


def stated_models(content: dict[str, Any]) -> dict[str, Model]:
    """For comparing tables: each rule keeps only the prices that its row states for it, and none that it inherits."""
    models = read(content).models
    for name, model in models.items():
        row = content[name]
        if model.rules and not row.get("tiered_pricing"):
            grids = {period.since: read_grid(changed, name) for period, changed in _periods(row, name)}
            rules = [_as_stated(rule, grids[rule.since], row) for rule in model.rules]
            models[name] = replace(model, rules=tuple(rules))
    return {name: models[model.alias] if model.alias else model for name, model in models.items()}


def _as_stated(rule: Rule, grid: Grid, row: Row) -> Rule:
    if rule.options or rule.uses or (rule.service_tier == "priority" and _fast_factor(row, "")):
        return rule
    threshold = rule.context_above and rule.context_above + (row.get("litellm_provider") in _INCLUSIVE_THRESHOLDS)
    stated = grid.get((threshold, rule.service_tier), {})
    return replace(rule, prices={kind: price for kind, price in rule.prices.items() if kind in stated})


def _fast_factor(row: Row, place: str) -> Any:
    return mapping(row.get("provider_specific_entry") or {}, place).get("fast")


def _add_remarks(draft: Draft, name: str, row: Row) -> None:
    model = draft.models[name]
    if all(price == "0" for price in model.prices.values()) and not model.rules:
        draft.remark("free, since every price in the table is 0", name)
    if (
        row.get("litellm_provider") == "fireworks_ai"
        and row.get("output_cost_per_token")
        and "cache_read" not in model.prices
    ):
        draft.remark("with cache reads at the input price, which LiteLLM halves in code (set cache_read)", name)
    for option in sorted(filter(None, set(map(option_of, row)))):
        draft.remark(f"kept without the price of an option that a usage cannot state ({option})", name)


def _model(name: str, row: Row, place: str) -> Model:
    rules = [
        chosen
        for period, changed in _periods(row, place)
        for rule, prices in _period_rules(period, changed, place)
        for chosen in with_choices(name, changed, rule, prices, place)
    ]
    standard = rules.pop()[1]
    if not standard:
        raise Inexpressible("the table has no price for it")
    priced = tuple(replace(rule, prices=_texts(_completed(prices, standard))) for rule, prices in rules)
    tools = search_prices(name, row, place)
    return Model(prices=_texts(standard), rules=priced, tools=tools, bounds=bounds_of(name, row))


def _periods(row: Row, place: str) -> list[tuple[Rule, Row]]:
    """The row as it stands after each scheduled change, latest first."""
    periods = [(_ALWAYS, row)]
    changes = _rows(row, "scheduled_pricing", place)
    for since, change in sorted(((_instant(change), change) for change in changes), key=lambda pair: pair[0]):
        periods.append((replace(_ALWAYS, since=since), periods[-1][1] | change))
    return periods[::-1]


def _period_rules(period: Rule, row: Row, place: str) -> list[PricedRule]:
    rules = list(_grid_rules(period, row, place))
    if row.get("off_peak_pricing") is None:
        return rules
    off_peak = mapping(row["off_peak_pricing"], f"{place}: off_peak_pricing")
    cheaper = read_grid(off_peak, place).get((None, None), {})
    return [
        (replace(rule, hours=window.hours, weekdays=window.weekdays, zone=window.zone), prices | cheaper)
        for window in _windows(off_peak, place)
        for rule, prices in rules
    ] + rules


def _grid_rules(period: Rule, row: Row, place: str) -> Iterator[PricedRule]:
    grid = read_grid(row, place)
    if ranges := _rows(row, "tiered_pricing", place):
        yield from _range_rules(period, ranges, grid, place)
        return
    thresholds = sorted({threshold for threshold, _ in grid if threshold is not None})
    inclusive = row.get("litellm_provider") in _INCLUSIVE_THRESHOLDS
    fast = _fast_factor(row, place)
    for tier in (*sorted({tier for _, tier in grid if tier} | ({"priority"} if fast else set())), None):
        for count in range(len(thresholds), -1, -1):
            # Each kind takes the most particular price that the row has for it.
            prices = grid.get((None, None), {}) | grid.get((None, tier), {})
            for threshold in thresholds[:count]:
                prices = prices | grid.get((threshold, None), {}) | grid.get((threshold, tier), {})
            if fast and tier == "priority" and (None, tier) not in grid:
                prices = {kind: product(price, number(fast, f"{place}: fast")) for kind, price in prices.items()}
            above = thresholds[count - 1] - inclusive if count else None
            yield replace(period, service_tier=tier, context_above=above), prices


def _range_rules(period: Rule, ranges: list[Row], grid: Grid, place: str) -> Iterator[PricedRule]:
    if not all(isinstance(row.get("range"), list) and len(row["range"]) == 2 for row in ranges):
        raise Inexpressible("its tiers are not by context length")
    if grid.keys() - {(None, None)}:
        raise Inexpressible("it has tiers of two sorts")
    starts = {int(Decimal(number(row["range"][0], f"{place}: range"))): row for row in ranges}
    for start in sorted(starts, reverse=True):
        own = read_grid(starts[start], place).get((None, None), {})
        # The row's own text prices stand in only for an output price that the tier lacks.
        inherited = {kind: price for kind, price in grid.get((None, None), {}).items() if "cache" not in kind}
        yield replace(period, context_above=start if start != min(starts) else None), inherited | own


def _windows(off_peak: Row, place: str) -> Iterator[Rule]:
    zone = str(off_peak.get("weekday_timezone") or "UTC")
    for window in ([off_peak] if "hours_utc" in off_peak else []) + _rows(off_peak, "windows", place):
        spans, days = window.get("hours_utc"), window.get("weekdays") or []
        if not isinstance(days, list) or any(day not in range(1, 8) for day in days):
            raise Inexpressible("its off-peak weekdays are not numbers from 1 to 7")
        hours = tuple(in_zone(str(span), zone) for span in (spans if isinstance(spans, list) else [spans]))
        yield replace(_ALWAYS, hours=hours, weekdays=tuple(WEEKDAYS[int(day) - 1] for day in days), zone=zone)


def in_zone(span: str, zone: str) -> str:
    """A span of hours in UTC, as that zone's clocks show it."""
    winter, summer = (datetime(2027, month, 1, tzinfo=time_zone(zone)).utcoffset() for month in (1, 7))
    if winter is None or winter != summer:
        raise Inexpressible("its off-peak hours are in UTC and its weekdays in a zone with daylight saving")
    minutes = int(winter.total_seconds()) // 60
    if span[:5] == span[6:]:
        return "00:00-24:00"
    start, length = read_span(span)
    ends = ((start + minutes + offset) % MINUTES_A_DAY for offset in (0, length))
    return "-".join(f"{end // 60:02}:{end % 60:02}" for end in ends) if length < MINUTES_A_DAY else span


def _rows(row: Row, key: str, place: str) -> list[Row]:
    rows = row.get(key) or []
    if not isinstance(rows, list) or len(rows) > 32:
        raise PriceFileError(f"{place}: {key}: expected a list of at most 32, not {quoted(rows)}")
    return [mapping(item, f"{place}: {key}") for item in rows]


def _instant(change: Row) -> str:
    instant = datetime.fromisoformat(str(change.get("effective_at")))
    return instant_text(instant if instant.tzinfo else instant.replace(tzinfo=UTC))


def _completed(prices: Prices, standard: Prices) -> Prices:
    """A rule must give every price that its model does."""
    if standard.keys() <= prices.keys():
        return prices
    full = with_fallbacks(prices)
    if not standard.keys() <= full.keys():
        raise Inexpressible("one of its tiers lacks a price that the others have")
    return {kind: full[kind] for kind in standard.keys() | prices.keys()}


def _texts(prices: Prices) -> Numbers:
    return {kind: bounded_text(price) for kind, price in prices.items()}
