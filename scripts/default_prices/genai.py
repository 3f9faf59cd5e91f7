"""The makers' own models in genai-prices, as price book entries."""

import itertools
import re
from collections.abc import Iterator
from datetime import UTC, datetime, time
from decimal import Context, Decimal
from typing import Any, NamedTuple

import msgspec
from genai_prices import types
from genai_prices.data import providers

from quotad.importers.prices.draft import Inexpressible
from quotad.pricing.decimals import bounded_text, plain
from quotad.pricing.schedule import instant_text
from quotad.pricing.schema import Model, Rule
from quotad.pricing.tiers import Prices, with_fallbacks

# Makers, and the names of their own models. Resellers' prices for the same names would be a guess.
MAKERS = {
    "openai": r"(?!gpt-oss|ft:|ada|babbage|curie|davinci|text-davinci)",
    "anthropic": r"claude-(?!2|v1)",
    "google": r"gemini-",
    "deepseek": "",
    "x-ai": "",
    "mistral": "",
    "cohere": "",
    "moonshotai": "",
    "minimax": "",
    "zai": "",
    "voyageai": "",
}
TOKEN_KEYS = {
    "input_mtok": "input",
    "cache_read_mtok": "cache_read",
    "cache_write_mtok": "cache_write",
    "cache_write_1h_mtok": "cache_write_1h",
    "input_audio_mtok": "audio_input",
    "cache_audio_read_mtok": "cached_audio",
    "input_image_mtok": "image_input",
    "cache_image_read_mtok": "cached_image",
    "input_mchars": "characters",
    "output_mtok": "output",
    "output_reasoning_mtok": "reasoning",
    "output_audio_mtok": "audio_output",
    "output_image_mtok": "image_output",
}
TOOL_KEYS = {"web_searches_kcount": "web_search", "storage_searches_kcount": "file_search"}
HOURLY_KEYS = ("audio_hours", "input_audio_hours")
# Where an hour's price does not divide, this is right to a billionth of a point for any length of audio.
SECOND_DIGITS = Context(prec=20)
# The ways in which genai-prices names each service tier.
SERVICE_TIERS = {
    "priority": [{"service_tier": "priority"}, {"service_tier": "fast"}, {"speed": "fast"}],
    "flex": [{"service_tier": "flex"}],
    "batch": [{"processing": "batch"}],
    "ultrafast": [{"service_tier": "ultrafast"}],
}


class Entry(NamedTuple):
    maker: str
    # The first is the model's own, and the others are aliases.
    names: list[str]
    model: Model


def entries(now: datetime) -> Iterator[Entry]:
    for provider in providers:
        for source in provider.models if provider.id in MAKERS else ():
            if source.deprecated or not re.match(MAKERS[provider.id], source.id):
                continue
            try:
                model = convert(source, provider.id, now)
            except (Inexpressible, ValueError) as reason:
                print(f"left out {source.id}: {reason}")
                continue
            # genai-prices matches loosely. Keep the names that it spells out, and their dated snapshots.
            names = [
                name
                for name in dict.fromkeys([source.id, *spelled_names(source.match)])
                if provider.find_model(name.replace("*", "260101")) is source
                or provider.find_model(name.replace("*", "26-01-01")) is source
            ]
            if names:
                yield Entry(provider.id, names, model)


def spelled_names(clause: Any) -> Iterator[str]:
    if isinstance(clause, types.ClauseOr | types.ClauseAnd):
        for inner in clause.or_ if isinstance(clause, types.ClauseOr) else clause.and_:
            yield from spelled_names(inner)
    elif isinstance(clause, types.ClauseEquals):
        yield clause.equals
    elif isinstance(clause, types.ClauseStartsWith) and clause.starts_with[-1].isalnum():
        yield from (clause.starts_with, f"{clause.starts_with}-20*")
    elif isinstance(clause, types.ClauseRegex) and (
        dated := re.match(r"\^([\w\\./-]+)(-|\[-@\])\\d\{[48]", clause.regex)
    ):
        yield dated[1].replace("\\", "") + "-20*"


def convert(source: types.ModelInfo, provider: str, now: datetime) -> Model:
    """Asks genai-prices for its price in each period, time of day and service tier, and makes a rule of each."""
    dated = source.prices if isinstance(source.prices, list) else []
    constraints = [priced.constraint for priced in (*dated, *(source.price_variants or ()))]
    starts = {
        datetime.combine(constraint.start_date, time(), UTC)
        for constraint in constraints
        if isinstance(constraint, types.StartDateConstraint) and constraint.start_date > now.date()
    }
    spans = [constraint for constraint in constraints if isinstance(constraint, types.TimeOfDateConstraint)]
    quiet_hour = next(
        hour for hour in range(24) if not any(span.active(now.replace(hour=hour, minute=0)) for span in spans)
    )
    variants = [variant.when for variant in source.price_variants or ()]
    rules: list[tuple[Rule, Prices]] = []
    for start, service_tier in itertools.product([*sorted(starts, reverse=True), None], [*SERVICE_TIERS, None]):
        day = (start or now).date()
        context = next((when for when in SERVICE_TIERS.get(service_tier, ()) if when in variants), None)
        quiet = source.get_prices(datetime.combine(day, time(quiet_hour), UTC), context)
        if service_tier and vars(quiet) == vars(source.get_prices(datetime.combine(day, time(quiet_hour), UTC))):
            continue
        base = Rule(service_tier=service_tier, since=instant_text(start) if start else "", prices={})
        for span in reversed(spans):
            price = source.get_prices(datetime.combine(day, span.start_time), context)
            if vars(price) != vars(quiet):
                hours = (f"{span.start_time:%H:%M}-{span.end_time:%H:%M}",)
                rules += context_rules(msgspec.structs.replace(base, hours=hours), price)
        rules += context_rules(base, quiet)
    current = vars(source.get_prices(now))
    tools = {tool: plain(current[key]) for key, tool in TOOL_KEYS.items() if current.get(key) is not None}
    if provider == "google" and "web_search" in tools:
        tools["google_search"] = tools["web_search"]
    if not rules[-1][1]:
        raise Inexpressible("it has no price, which may mean free or unknown")
    *priced, standard = (with_prices(rule, prices) for rule, prices in rules)
    return Model(prices=standard.prices, rules=tuple(priced), tools=tools)


def with_prices(rule: Rule, prices: Prices) -> Rule:
    return msgspec.structs.replace(rule, prices={kind: bounded_text(price) for kind, price in prices.items()})


def context_rules(rule: Rule, price: types.ModelPrice) -> list[tuple[Rule, Prices]]:
    values = {key: value for key, value in vars(price).items() if value is not None and key[0] != "_"}
    bounds = {tier.start for value in values.values() if isinstance(value, types.TieredPrices) for tier in value.tiers}
    return [
        (
            msgspec.structs.replace(rule, context_above=bound),
            prices_of({key: price_above(value, bound) for key, value in values.items()}),
        )
        for bound in [*sorted(bounds, reverse=True), None]
    ]


def price_above(value: Decimal | types.TieredPrices, bound: int | None) -> Decimal:
    if not isinstance(value, types.TieredPrices):
        return value
    return next((tier.price for tier in reversed(value.tiers) if bound is not None and tier.start <= bound), value.base)


def prices_of(values: dict[str, Decimal]) -> Prices:
    prices = {kind: values.pop(key) for key, kind in TOKEN_KEYS.items() if key in values}
    if "requests_kcount" in values:
        prices["per_call"] = values.pop("requests_kcount").scaleb(-3)
    hourly = {values.pop(key) for key in HOURLY_KEYS if key in values}
    if hourly:
        if len(hourly) > 1:
            raise Inexpressible("it has two prices for audio")
        prices["per_second"] = SECOND_DIGITS.divide(hourly.pop(), 3600)
    # A usage counts video tokens as image tokens.
    for key, kind in (("input_video_mtok", "image_input"), ("output_video_mtok", "image_output")):
        if values.get(key) == with_fallbacks(prices).get(kind):
            values.pop(key, None)
    if others := values.keys() - TOOL_KEYS.keys():
        raise Inexpressible(f"a usage has no count for {min(others)}")
    return prices
