"""Turns a model's ratios, prices and rules into tiers: full lists of dollar prices, with every fallback applied."""

from decimal import Decimal
from typing import NamedTuple

from msgspec.structs import replace

from quotad.pricing.decimals import bounded_text, product, ratio_text
from quotad.pricing.kinds import BILLED_AS_TEXT, FALLBACKS
from quotad.pricing.schedule import Schedule
from quotad.pricing.schema import Model, Numbers, Rule

DOLLARS_PER_MILLION_AT_RATIO_1 = 2
DEFAULT_CREATE_CACHE_RATIO = "1.25"
ONE_HOUR_WRITE_FACTOR = "1.6"

Prices = dict[str, Decimal]


class Tier(NamedTuple):
    rule: Rule
    schedule: Schedule | None
    # A kind that is missing here has no price.
    prices: Prices
    # The kinds whose price is only a fallback's, and may not be the provider's.
    guessed: frozenset[str]

    @property
    def character_price(self) -> Decimal | None:
        """With no price of its own, a character costs what an input token does."""
        return self.prices.get("characters", self.prices.get("input"))


def tiers_of(model: Model) -> list[Tier]:
    """In the order in which they are tried. The last has no conditions."""
    tiers = [_tier(rule, _numbers(rule.prices)) for rule in model.rules]
    # In a book of ratios, one ratio stands for cache writes of both lifetimes.
    return [*tiers, _tier(Rule(prices={}), stated_prices(model), *["cache_write_1h"] * bool(model.ratios))]


def _tier(rule: Rule, stated: Prices, *meant: str) -> Tier:
    prices = with_fallbacks(stated)
    borrowed = {*prices, "characters"} if "input" in prices else set(prices)
    return Tier(rule, schedule_of(rule), prices, frozenset(borrowed.difference(stated, meant, BILLED_AS_TEXT)))


def schedule_of(rule: Rule) -> Schedule | None:
    return Schedule(rule) if rule.hours or rule.weekdays or rule.since or rule.dates or rule.zone != "UTC" else None


def stated_prices(model: Model) -> Prices:
    return _prices_of_ratios(model.ratios) | _numbers(model.prices)


def with_fallbacks(stated: Prices) -> Prices:
    prices = dict(stated)
    if "characters" in stated:
        prices.setdefault("input", stated["characters"])
    if "cache_write" in stated:
        prices.setdefault("cache_write_1h", product(stated["cache_write"], ONE_HOUR_WRITE_FACTOR))
    for kind, sources in FALLBACKS.items():
        for source in sources:
            if source in stated:
                prices.setdefault(kind, stated[source])
    return prices


def ratio_terms(prices: Prices) -> dict[str, tuple[Decimal | None, Decimal | None]]:
    """Each ratio's price, and the price that it is a ratio of."""
    return {
        "model": (prices.get("input"), Decimal(DOLLARS_PER_MILLION_AT_RATIO_1)),
        "completion": (prices.get("output"), prices.get("input")),
        "cache": (prices.get("cache_read"), prices.get("input")),
    }


def ratios_of(prices: Prices) -> Numbers:
    """The prices as ratios. One is empty if it has no price, or is not a finite decimal."""
    return {name: ratio_text(price, base) for name, (price, base) in ratio_terms(prices).items()}


def describe(rule: Rule) -> str:
    """The rule's name, or else its conditions in words."""
    return rule.name or conditions(rule)


def conditions(rule: Rule) -> str:
    bounds = ("context_above", "context_up_to", "output_above", "output_up_to")
    times = (*rule.dates, *rule.weekdays, *rule.hours)
    words = [
        rule.service_tier,
        *(f"{bound.replace('_', ' ')} {getattr(rule, bound)}" for bound in bounds if getattr(rule, bound) is not None),
        rule.uncounted and f"not counting {' '.join(rule.uncounted)}",
        times and " ".join((*times, rule.zone)),
        rule.since and f"since {rule.since}",
        rule.uses and f"using {' '.join(rule.uses)}",
        *(f"{option} {value}" for option, value in sorted(rule.options.items())),
    ]
    return ", ".join(word for word in words if word)


def _numbers(texts: Numbers) -> Prices:
    return {kind: Decimal(text) for kind, text in texts.items()}


def _prices_of_ratios(ratios: Numbers) -> Prices:
    if not ratios:
        return {}
    base = product(ratios["model"], DOLLARS_PER_MILLION_AT_RATIO_1)
    cache = ratios.get("cache", "1")
    prices = {
        "input": base,
        "cache_read": product(base, cache),
        "cache_write": product(base, ratios.get("create_cache", DEFAULT_CREATE_CACHE_RATIO)),
        "output": product(base, ratios.get("completion", "1")),
    }
    if "image" in ratios:
        prices["image_input"] = product(base, ratios["image"])
        prices["cached_image"] = product(base, ratios["image"], cache)
    if "image_output" in ratios:
        prices["image_output"] = product(base, ratios["image_output"])
    if "audio" in ratios or "audio_completion" in ratios:
        audio = prices["audio_input"] = product(base, ratios.get("audio", "1"))
        prices["cached_audio"] = product(audio, cache)
        prices["audio_output"] = product(audio, ratios.get("audio_completion", "1"))
    return prices


def model_of(standard: Prices, rules: list[tuple[Rule, Prices]], tools: Numbers | None = None) -> Model:
    """The inverse of `tiers_of`: a model with these prices, less the ones that every tier's fallbacks restore."""
    lists = [with_fallbacks(prices) for prices in (standard, *(prices for _, prices in rules))]
    stated = [dict(prices) for prices in lists]
    for kind in FALLBACKS:
        shorter = [{other: price for other, price in prices.items() if other != kind} for prices in stated]
        if all(with_fallbacks(fewer) == prices for fewer, prices in zip(shorter, lists, strict=True)):
            stated = shorter
    own, *others = [{kind: bounded_text(price) for kind, price in prices.items()} for prices in stated]
    priced_rules = (replace(rule, prices=prices) for (rule, _), prices in zip(rules, others, strict=True))
    return Model(prices=own, rules=tuple(priced_rules), tools=tools or {})
