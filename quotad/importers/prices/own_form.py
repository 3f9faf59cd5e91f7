"""quotad's own price file: TOML, with comments, for editing by hand. Reading what `write` gives loses nothing."""

import json
import re
import textwrap
import tomllib
from collections.abc import Iterable, Iterator
from datetime import date, datetime
from decimal import Decimal, InvalidOperation
from typing import Any

import msgspec

from quotad.currency import currency_code
from quotad.importers.prices.draft import (
    MAX_NESTING,
    Draft,
    PriceFileError,
    check_structure,
    checked,
    mapping,
    number,
    numbers,
    quoted,
    reject_unknown,
)
from quotad.pricing.schedule import instant_text
from quotad.pricing.schema import (
    BOUND_KINDS,
    FORMATS,
    PRICE_KINDS,
    RATIO_KINDS,
    Channel,
    Model,
    Numbers,
    Rule,
    Table,
    format_of,
)

FORM = "quotad's own form"
RATIO_KEYS = {f"{kind}_ratio": kind for kind in RATIO_KINDS}
_CONDITIONS = tuple(field for field in Rule.__struct_fields__ if field != "prices")
_MODEL_KEYS = ("alias", *PRICE_KINDS, *RATIO_KEYS, *BOUND_KINDS, "tools", "rules", "currency")
_CHANNEL_KEYS = ("cost_ratio", "stated_cost", "currency", "tools", "models")
_SECTIONS = ("format", "currency", "rates", "groups", "group_for_group", "tools", "models", "channels")
# tomllib's time grows with the square of a dotted key's length.
_KEY_PART = r"""[ \t]*+(?:[\w-]++|"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+')[ \t]*+"""
_DEEP_KEY = re.compile(rf"(?:^|[\[{{,])(?:{_KEY_PART}\.){{{MAX_NESTING}}}", re.MULTILINE)

_HEADER = """\
# A quotad price book. Try it with `quotad prices check FILE`, and apply it with `quotad prices import FILE`.
#
# A model has prices (per million tokens or characters, or per_…), or ratios, or is an alias.
#   prices: {prices}
#   ratios: {ratios}
#   bounds: {bounds}
# A `*` in a model's name matches anything. A name without one wins, and then the longest pattern.
# The first [[models.NAME.rules]] whose conditions all hold replaces the model's prices.
#   conditions: {conditions}
"""


def read(text: str) -> Draft:
    return read_content(_parse_toml(text))


def read_content(content: dict[str, Any]) -> Draft:
    reject_unknown(content, _SECTIONS, "the section")
    if str(content.get("format", FORMATS[0])) not in map(str, FORMATS):
        raise PriceFileError(f"format: this quotad reads up to format {FORMATS[-1]}, not {quoted(content['format'])}")
    draft = Draft(FORM, currency=_read_currency(content, ""))
    for code, worth in mapping(content.get("rates", {}), "rates").items():
        draft.rates[code] = worth if isinstance(worth, str) else number(worth, f"rates: {quoted(code)}")
    if "groups" in content:
        draft.groups = numbers(content["groups"], "groups")
    if "groups" in content or "group_for_group" in content:
        pairs = mapping(content.get("group_for_group", {}), "group_for_group")
        draft.group_for_group = {name: numbers(pairs[name], f"group_for_group: {quoted(name)}") for name in pairs}
    if "tools" in content:
        draft.tools = numbers(content["tools"], "tools")
    draft.models = _read_models(content, draft, "")
    if "channels" in content:
        channels = mapping(content["channels"], "channels")
        draft.channels = {name: _read_channel(name, channels[name], draft) for name in channels}
    return draft


def _read_currency(keys: dict[str, Any], place: str) -> str:
    try:
        return currency_code(keys["currency"]) if "currency" in keys else ""
    except ValueError as error:
        raise PriceFileError(f"{place}currency: {error}") from None


def _read_models(section: dict[str, Any], draft: Draft, within: str, *path: str) -> dict[str, Model]:
    models = {}
    for name, keys in mapping(section.get("models", {}), f"{within}models").items():
        place = f"{within}model {quoted(name)}"
        model = models[name] = checked(name, _read_model(keys, place), place)
        draft.currencies[*path, "models", name] = _read_currency(keys, f"{place}: ")
        if model.ratios and "completion" not in model.ratios and "output" not in model.prices:
            draft.remark("with no completion_ratio, so that output costs the same as input", name)
    return models


def _read_channel(name: str, value: Any, draft: Draft) -> Channel[Model]:
    place = f"channel {quoted(name)}"
    keys = mapping(value, place)
    reject_unknown(keys, _CHANNEL_KEYS, f"{place}: the key")
    if not isinstance(stated_cost := keys.get("stated_cost", False), bool):
        raise PriceFileError(f"{place}: stated_cost is true or false")
    draft.currencies["channels", name] = _read_currency(keys, f"{place}: ")
    return Channel(
        cost_ratio=number(keys["cost_ratio"], f"{place}: cost_ratio") if "cost_ratio" in keys else "",
        stated_cost=stated_cost,
        tools=numbers(keys.get("tools", {}), f"{place}: tools"),
        models=_read_models(keys, draft, f"{place}: ", "channels", name),
    )


def _parse_toml(text: str) -> dict[str, Any]:
    try:
        if _DEEP_KEY.search(text):
            raise RecursionError
        content = tomllib.loads(text, parse_float=Decimal)
    except RecursionError:
        raise PriceFileError(f"nested over {MAX_NESTING} deep") from None
    except (ValueError, InvalidOperation) as error:
        line = re.search(r"at line (\d+)", str(error))
        shown = f": {quoted(text.splitlines()[int(line[1]) - 1])}" if line else ""
        raise PriceFileError(f"neither JSON nor valid TOML: {error}{shown}") from None
    check_structure(content)
    return content


def _read_model(value: Any, place: str) -> Model:
    keys = mapping(value, place)
    if any(isinstance(keys[key], dict) for key in keys.keys() - _MODEL_KEYS if key[:1].isdigit()):
        raise PriceFileError(f'{place}: a name with a dot needs quotes, as in [models."gpt-4.1"]')
    reject_unknown(keys, _MODEL_KEYS, f"{place}: the key")
    alias, rules = keys.get("alias", ""), keys.get("rules", [])
    if not isinstance(alias, str) or not isinstance(rules, list):
        raise PriceFileError(f"{place}: alias must be a name in quotes, and each rule needs [[two brackets]]")
    return Model(
        alias=alias,
        ratios={kind: number(keys[key], f"{place}: {key}") for key, kind in RATIO_KEYS.items() if key in keys},
        prices=_read_prices(keys, place),
        rules=tuple(_read_rule(rule, f"{place}: rule {index}") for index, rule in enumerate(rules, 1)),
        tools=numbers(keys.get("tools", {}), f"{place}: tools"),
        bounds={kind: number(keys[kind], f"{place}: {kind}") for kind in BOUND_KINDS if kind in keys},
    )


def _read_rule(value: Any, place: str) -> Rule:
    keys = mapping(value, place)
    reject_unknown(keys, (*_CONDITIONS, *PRICE_KINDS), f"{place}: the key")
    conditions = {key: keys[key] for key in _CONDITIONS if key in keys}
    if isinstance(since := conditions.get("since"), datetime) and since.tzinfo:
        conditions["since"] = instant_text(since)
    for key, condition in conditions.items():
        if key in ("hours", "weekdays", "uncounted", "dates", "uses"):
            items = condition if isinstance(condition, list) else [condition]
            conditions[key] = [item.isoformat() if type(item) is date else item for item in items]
        elif key == "options":
            options = mapping(condition, f"{place}: options").items()
            conditions[key] = {name: _lower_case(value) for name, value in options}
        elif isinstance(condition, Decimal) and re.fullmatch(r"[0-9]{1,18}", str(condition)):
            conditions[key] = int(condition)
    try:
        return msgspec.convert(conditions | {"prices": _read_prices(keys, place)}, Rule)
    except msgspec.ValidationError as error:
        raise PriceFileError(f"{place}: {error}") from None


def _lower_case(value: Any) -> Any:
    return str(value).encode(errors="replace").lower().decode() if isinstance(value, str | int | Decimal) else value


def _read_prices(keys: dict[str, Any], place: str) -> Numbers:
    return {kind: number(keys[kind], f"{place}: {kind}") for kind in PRICE_KINDS if kind in keys}


def write(table: Table) -> str:
    keys = {"prices": PRICE_KINDS, "ratios": RATIO_KEYS, "bounds": BOUND_KINDS, "conditions": _CONDITIONS}
    header = _HEADER.format_map({name: _listed(listed) for name, listed in keys.items()})
    lines = [header, f"format = {format_of(table)}", f"currency = {_literal(table.currency)}", ""]
    if table.rates:
        lines += ["# What one unit of another currency is worth. The prices below have been converted already."]
        lines += ["[rates]", *(f"{code} = {_literal(worth)}" for code, worth in _rates(table).items()), ""]
    lines += ["# Each group's ratio multiplies the whole charge.", "[groups]", *_assignments(table.groups), ""]
    for account_group, ratios in table.group_for_group.items():
        lines += ["# For accounts of this group, in place of the ratio of the group used."]
        lines += [f"[group_for_group.{_key(account_group)}]", *_assignments(ratios), ""]
    lines += ['# Prices per thousand calls, by "tool" or "tool:model pattern".']
    lines += ["[tools]", *_assignments(table.tools), ""]
    for name, model in table.models.items():
        lines += [*_model_lines(f"models.{_key(name)}", model), ""]
    for name, channel in table.channels.items():
        lines += _channel_lines(f"channels.{_key(name)}", channel)
    return "\n".join(lines)


def _rates(table: Table) -> dict[str, str]:
    """Each names the book's currency, so that a ledger in another cannot take it for its own."""
    return {code: f"{rate} {table.currency}" for code, rate in table.rates.items()}


def _channel_lines(section: str, channel: Channel[Model]) -> Iterator[str]:
    yield f"[{section}]"
    if channel.cost_ratio:
        yield f"cost_ratio = {channel.cost_ratio}"
    if channel.stated_cost:
        yield "stated_cost = true"
    yield from (f"tools.{line}" for line in _assignments(channel.tools))
    yield ""
    for name, model in channel.models.items():
        yield from (*_model_lines(f"{section}.models.{_key(name)}", model), "")


def write_json(table: Table) -> str:
    """The same sections and keys, for programs. Numbers are in quotes, so that no reader makes floats of them."""
    sections: dict[str, Any] = {
        "format": format_of(table),
        "currency": table.currency,
        "groups": table.groups,
        "group_for_group": table.group_for_group,
        "tools": table.tools,
        "models": _json_models(table.models),
    }
    if table.rates:
        sections["rates"] = _rates(table)
    for name, channel in table.channels.items():
        keys = msgspec.to_builtins(channel) | {"models": _json_models(channel.models)}
        sections.setdefault("channels", {})[name] = keys
    return json.dumps(sections, indent=2) + "\n"


def _json_models(models: dict[str, Model]) -> dict[str, Any]:
    written = {}
    for name, model in models.items():
        ratios = {key: model.ratios[kind] for key, kind in RATIO_KEYS.items() if kind in model.ratios}
        rules = [_conditions(rule) | rule.prices for rule in model.rules]
        others = {"alias": model.alias, "tools": model.tools, "rules": rules}
        written[name] = ratios | model.prices | model.bounds | {key: value for key, value in others.items() if value}
    return written


def _conditions(rule: Rule) -> dict[str, Any]:
    return {key: value for key, value in msgspec.to_builtins(rule).items() if key != "prices"}


def _model_lines(section: str, model: Model) -> Iterator[str]:
    yield f"[{section}]"
    if model.alias:
        yield f"alias = {_literal(model.alias)}"
    yield from (f"{key} = {model.ratios[kind]}" for key, kind in RATIO_KEYS.items() if kind in model.ratios)
    yield from _price_lines(model.prices)
    yield from _assignments(model.bounds)
    yield from (f"tools.{line}" for line in _assignments(model.tools))
    for rule in model.rules:
        yield f"[[{section}.rules]]"
        yield from (f"{key} = {_literal(value)}" for key, value in _conditions(rule).items())
        yield from _price_lines(rule.prices)


def _listed(keys: Iterable[str]) -> str:
    return "\n#     ".join(textwrap.wrap(", ".join(keys), 90))


def _price_lines(prices: Numbers) -> list[str]:
    return [f"{kind} = {prices[kind]}" for kind in PRICE_KINDS if kind in prices]


def _assignments(values: Numbers) -> list[str]:
    return [f"{_key(name)} = {value}" for name, value in values.items()]


def _key(name: str) -> str:
    return name if re.fullmatch(r"[A-Za-z0-9_-]+", name) else _literal(name)


def _literal(value: object) -> str:
    """For printable text, whole numbers and lists of them, JSON is TOML."""
    if isinstance(value, dict):
        return "{ " + ", ".join(f"{_key(name)} = {_literal(item)}" for name, item in value.items()) + " }"
    return json.dumps(value, ensure_ascii=False)
