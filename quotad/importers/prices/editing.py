"""Changes to a price book: one entry at a time, or from a file. Each returns a new table, or raises ValueError."""

import copy
from collections.abc import Callable, Iterable
from decimal import Decimal
from functools import partial

from msgspec.structs import replace

from quotad.importers.prices.draft import Draft, reject_unknown
from quotad.importers.prices.own_form import RATIO_KEYS
from quotad.pricing import schema
from quotad.pricing.catalogue import Catalogue
from quotad.pricing.checks import check_model
from quotad.pricing.decimals import bounded_text, parse_ratio, product, quotient
from quotad.pricing.kinds import TOKEN_KINDS
from quotad.pricing.schema import BOUND_KINDS, PRICE_KINDS, Channel, Model, Numbers, Table
from quotad.pricing.tiers import DOLLARS_PER_MILLION_AT_RATIO_1, stated_prices

_KEYS = (*RATIO_KEYS, *PRICE_KINDS, *BOUND_KINDS, "alias", "tools", "group_ratio", "tool_price", "rate")
_CHANNEL_KEYS = ("cost_ratio", "stated_cost")
# The price that each ratio sets.
_PRICED_BY = {
    "completion": "output",
    "cache": "cache_read",
    "create_cache": "cache_write",
    "image": "image_input",
    "image_output": "image_output",
    "audio": "audio_input",
    "audio_completion": "audio_output",
}


def with_values(table: Table, name: str, assignments: Iterable[tuple[str, str]]) -> Table:
    """Sets keys of the model, group, tool, channel or currency `name`. An empty value removes its key."""
    table = copy.copy(table)
    model = None
    # In the order of _KEYS, so that the model ratio is set before the ratios that are relative to it.
    for key, value in sorted(assignments, key=lambda pair: _position(pair[0])):
        head, _, qualifier = key.partition(".")
        number = _number(key, value) if value and head not in ("alias", "stated_cost") else None
        if key in _CHANNEL_KEYS:
            terms = (number or "") if key == "cost_ratio" else _flag(key, value)
            table = _with_channel(table, name, **{key: terms})
        elif key == "rate" and number is None:
            table.rates = _with(table.rates, name.upper(), None)
        elif key == "rate":
            table.rates = dict(schema.currency_of(table).with_rates([(name, str(number))]).rates)
        elif key == "group_ratio":
            table.groups = _with(table.groups, name, number)
        elif head == "group_ratio":
            pairs = table.group_for_group | {qualifier: _with(table.group_for_group.get(qualifier, {}), name, number)}
            table.group_for_group = {group: ratios for group, ratios in pairs.items() if ratios}
        elif key == "tool_price":
            table.tools = _with(table.tools, name, number)
        else:
            model = _with_model_key(model or _current(table, name), key, value, number)
    if model is not None:
        try:
            check_model(name, model)
        except ValueError as error:
            raise ValueError(f"model {name!r}: {error}") from None
        table.models = table.models | {name: model}
    return table


def on_channel(name: str | None, edit: Callable[[Table], Table]) -> Callable[[Table], Table]:
    """The same edit, of a channel's own prices as if they were the book. With no name, of the book itself."""

    def edited(table: Table, name: str) -> Table:
        before = schema.purchase_book(table, table.channels.get(name, Channel()))
        after = edit(before)
        if after != replace(before, models=after.models, tools=after.tools):
            raise ValueError("only a model or a tool has prices on a channel")
        return _with_channel(table, name, models=after.models, tools=after.tools)

    return edit if name is None else partial(edited, name=name)


def _with_channel(table: Table, name: str, **terms: object) -> Table:
    """A channel that is left with no terms goes."""
    channels = table.channels | {name: replace(table.channels.get(name, Channel()), **terms)}
    return replace(table, channels={key: channel for key, channel in channels.items() if channel != Channel()})


def _flag(key: str, value: str) -> bool:
    if value not in ("true", "false", ""):
        raise ValueError(f"{key} is true or false")
    return value == "true"


def without_models(table: Table, names: Iterable[str]) -> Table:
    """Their aliases go with them."""
    gone = set(names)
    if unknown := gone - table.models.keys():
        raise ValueError(f"the book has no model {min(unknown)!r}")
    return replace(
        table, models={name: model for name, model in table.models.items() if not {name, model.alias} & gone}
    )


def with_file(table: Table, draft: Draft, *, keep_others: bool) -> Table:
    """A section that the file does not have stays as it is. With `keep_others`, so does every entry that it lacks."""
    kept = table if keep_others else Table(groups=schema.DEFAULT_GROUP, models={})
    models = kept.models | draft.models if draft.models else table.models
    # A kept alias may name a model that the file has made an alias too.
    chained = {name: models[model.alias] for name, model in models.items() if model.alias and models[model.alias].alias}
    return Table(
        groups=table.groups if draft.groups is None else kept.groups | draft.groups,
        group_for_group=(
            table.group_for_group if draft.group_for_group is None else kept.group_for_group | draft.group_for_group
        ),
        tools=table.tools if draft.tools is None else kept.tools | draft.tools,
        models=models | chained,
        currency=table.currency,
        rates=table.rates | draft.rates,
        channels=table.channels if draft.channels is None else kept.channels | draft.channels,
    )


def _position(key: str) -> int:
    head, dot, _ = key.partition(".")
    if head == "tools" and not dot:
        raise ValueError("name the tool, as in tools.web_search=10")
    reject_unknown([head if head in ("tools", "group_ratio") else key], (*_KEYS, *_CHANNEL_KEYS), "the key")
    return -1 if key in ("input", *_CHANNEL_KEYS) else _KEYS.index(head)


def _number(key: str, value: str) -> str:
    try:
        return parse_ratio(value)
    except ValueError as error:
        raise ValueError(f"{key}: {error}") from None


def _with(numbers: Numbers, key: str, value: str | None) -> Numbers:
    if value is None and key not in numbers:
        raise ValueError(f"{key!r} is not set, so it cannot be removed")
    return {other: number for other, number in (numbers | {key: value}).items() if number is not None}


def _current(table: Table, name: str) -> Model:
    """A name that was an alias, or fitted a pattern, starts from the prices that it had."""
    listing = Catalogue(schema.encode(table)).find(name)
    return listing.model if listing else Model()


def _with_model_key(model: Model, key: str, value: str, number: str | None) -> Model:
    if key == "alias":
        return Model(alias=value) if value else model
    if key.startswith("tools."):
        return replace(model, tools=_with(model.tools, key.removeprefix("tools."), number))
    if key in PRICE_KINDS:
        return replace(model, prices=_with(model.prices, key, number))
    if key in BOUND_KINDS:
        return replace(model, bounds=_with(model.bounds, key, number))
    kind = RATIO_KEYS[key]
    if number is None:
        return replace(model, ratios=_with(model.ratios, kind, None))
    if kind == "model":
        return _with_model_ratio(model, number)
    if "input" in model.prices:
        return _with_prices(model, lambda prices: _at_ratio(prices, kind, number))
    # A dollar price would win over the ratio, and hide it.
    prices = {other: price for other, price in model.prices.items() if other != _PRICED_BY[kind]}
    return replace(model, ratios=model.ratios | {kind: number}, prices=prices)


def _with_model_ratio(model: Model, ratio: str) -> Model:
    """As in a book of ratios, every token price moves with the model ratio."""
    old_input, new_input = stated_prices(model).get("input"), product(ratio, DOLLARS_PER_MILLION_AT_RATIO_1)

    def scaled(kind: str, price: str) -> str:
        if kind not in TOKEN_KINDS:
            return price
        if (result := quotient(product(price, new_input), old_input)) is None:
            raise ValueError(f"model_ratio: the {kind} price cannot be scaled exactly; set input= and output= instead")
        return bounded_text(result)

    model = _with_prices(model, lambda prices: {kind: scaled(kind, price) for kind, price in prices.items()})
    return (
        model
        if "input" in model.prices and not model.ratios
        else replace(model, ratios=model.ratios | {"model": ratio})
    )


def _at_ratio(prices: Numbers, kind: str, ratio: str) -> Numbers:
    base = prices.get("audio_input", prices["input"]) if kind == "audio_completion" else prices["input"]
    return prices | {_PRICED_BY[kind]: bounded_text(product(Decimal(base), ratio))}


def _with_prices(model: Model, change: Callable[[Numbers], Numbers]) -> Model:
    rules = tuple(replace(rule, prices=change(rule.prices)) for rule in model.rules)
    return replace(model, prices=change(model.prices), rules=rules)
