"""Makes a book from new-api's options, with its rules of precedence and its defaults."""

import decimal
import functools
import re
from decimal import Decimal
from fractions import Fraction
from typing import Any

from msgspec.structs import replace

from quotad.constants import QUOTA_PER_DOLLAR
from quotad.importers.prices import newapi_code as code
from quotad.importers.prices.draft import Draft, Inexpressible, PriceFileError, mapping, number, numbers, quoted
from quotad.importers.prices.expressions import compile_expression
from quotad.pricing import defaults
from quotad.pricing.catalogue import Catalogue
from quotad.pricing.decimals import EXACT, finite_decimal, plain, product, quotient
from quotad.pricing.schema import Model, Numbers, Rule
from quotad.pricing.tiers import DOLLARS_PER_MILLION_AT_RATIO_1, stated_prices

RATIO_OPTIONS = {
    "ModelRatio": "model",
    "CompletionRatio": "completion",
    "CacheRatio": "cache",
    "CreateCacheRatio": "create_cache",
    "ImageRatio": "image",
    "ImageOutputRatio": "image_output",
    "AudioRatio": "audio",
    "AudioCompletionRatio": "audio_completion",
}
BILLING_MODE = "billing_setting.billing_mode"
BILLING_EXPR = "billing_setting.billing_expr"
TOOL_PRICES_KEY = "tool_price_setting.prices"
OPTION_KEYS = (
    *RATIO_OPTIONS,
    "ModelPrice",
    "CompletionRatioMeta",
    "GroupRatio",
    "GroupGroupRatio",
    "QuotaPerUnit",
    BILLING_MODE,
    BILLING_EXPR,
    TOOL_PRICES_KEY,
)
COMPLETE_EXPORT = "the gateway's /api/option/"

# The only names in which new-api gives `*` a meaning, and the pattern that each one stands for.
_PATTERNS = {
    "gpt-4-gizmo-*": "gpt-4-gizmo*",
    "gpt-4o-gizmo-*": "gpt-4o-gizmo*",
    "gemini-2.5-flash-lite-thinking-*": "gemini-2.5-flash-lite*-thinking-*",
    "gemini-2.5-flash-thinking-*": "gemini-2.5-flash*-thinking-*",
    "gemini-2.5-pro-thinking-*": "gemini-2.5-pro*-thinking-*",
    "*-openai-compact": "*-openai-compact",
}
_SIZED_OUTPUT = re.compile(r"\b(sora|veo|wan|video|kling|vidu|hailuo|seedance|jimeng|dall-e)", re.IGNORECASE)
_SIXTEEN_DIGITS = decimal.Context(prec=16)


def fill_draft(draft: Draft, options: dict[str, Any], *, exported: bool = True) -> Draft:
    """`exported` is false where a person may have written the file, whose ratios then come before new-api's code."""
    reader = _Options(draft, options, exported)
    reader.read_groups_and_tools()
    names = dict.fromkeys([*reader.ratios["model"], *reader.fixed_prices, *reader.expressions])
    for name in names:
        try:
            if "*" in name and name not in _PATTERNS:
                raise Inexpressible("`*` in this name is plain text to new-api, and would be a wildcard here")
            draft.add(_PATTERNS.get(name, name), reader.model(name))
        except Inexpressible as reason:
            draft.left_out[name] = str(reason)
    if strays := sorted({name for ratios in reader.ratios.values() for name in ratios} - names.keys()):
        draft.remark("ignored, with other ratios but no ModelRatio", *strays)
    if exported:
        reader.remark_on_surcharges()
    return draft


class _Options:
    def __init__(self, draft: Draft, options: dict[str, Any], exported: bool) -> None:
        self.draft = draft
        self.options = options
        self.exported = exported
        self.ratios = {kind: numbers(options.get(key, {}), key) for key, kind in RATIO_OPTIONS.items()}
        self.fixed_prices = numbers(options.get("ModelPrice", {}), "ModelPrice")
        for key, unsaved in code.UNSAVED_OPTIONS.items():
            if exported and key not in options:
                priced = self.ratios["model"].keys() | self.fixed_prices.keys()
                self.ratios[RATIO_OPTIONS[key]] = {name: ratio for name, ratio in unsaved.items() if name in priced}
        for name, meta in self.section("CompletionRatioMeta").items():
            place = f"CompletionRatioMeta: {quoted(name)}"
            effective = number(mapping(meta, place).get("ratio"), place)
            if name in self.ratios["model"]:
                self.ratios["completion"][name] = effective
        self.expressions = self.read_expressions()
        self.dollar_scale = self.read_dollar_scale()
        self.tools = self.read_tools()

    def section(self, key: str) -> dict[str, Any]:
        return mapping(self.options.get(key, {}), key)

    def read_expressions(self) -> dict[str, str]:
        modes, texts, expressions = self.section(BILLING_MODE), self.section(BILLING_EXPR), {}
        for name, mode in modes.items():
            if mode not in ("tiered_expr", "ratio", ""):
                raise PriceFileError(f"{BILLING_MODE}: {quoted(name)}: {quoted(mode)} is not tiered_expr or ratio")
            if mode == "tiered_expr":
                expressions[name] = texts.get(name, "")
                if not isinstance(expressions[name], str):
                    raise PriceFileError(f"{BILLING_EXPR}: {quoted(name)}: {quoted(texts[name])} is not text")
        if unused := [name for name in texts if name not in expressions]:
            self.draft.remark("with an expression that is not used, as billing_mode is not tiered_expr", *unused)
        return expressions

    def read_dollar_scale(self) -> Decimal:
        """A dollar is always 500,000 points here, so another QuotaPerUnit scales the dollar prices instead."""
        per_unit = Decimal(number(self.options.get("QuotaPerUnit", QUOTA_PER_DOLLAR), "QuotaPerUnit"))
        if not per_unit:
            raise PriceFileError("QuotaPerUnit: it must be above zero")
        scale = EXACT.scaleb(product(per_unit, 10**6 // QUOTA_PER_DOLLAR), -6)
        if scale != 1:
            self.draft.remark(
                f"QuotaPerUnit is {per_unit}: every charge is the same number of points as before, but quotad shows "
                f"{QUOTA_PER_DOLLAR:,} points as a dollar, so dollar prices are multiplied by {plain(scale)}"
            )
        return scale

    def read_groups_and_tools(self) -> None:
        if "GroupRatio" in self.options:
            self.draft.groups = numbers(self.options["GroupRatio"], "GroupRatio")
        if "GroupGroupRatio" in self.options:
            self.draft.group_for_group = {
                name: numbers(ratios, f"GroupGroupRatio: {quoted(name)}")
                for name, ratios in self.section("GroupGroupRatio").items()
            }
        if TOOL_PRICES_KEY in self.options or self.dollar_scale != 1:
            self.draft.tools = self.tools

    def read_tools(self) -> Numbers:
        prices = dict(code.TOOL_PRICES)
        for key, price in numbers(self.section(TOOL_PRICES_KEY), TOOL_PRICES_KEY).items():
            tool, colon, models = key.partition(":")
            prefix = models.removesuffix("*")
            if "*" in prefix:
                self.draft.remark(f"the tool price {quoted(key)} is ignored: to new-api, that `*` is plain text")
            elif "/" in tool:
                self.draft.remark(f"the tool price {quoted(key)} is ignored: a tool has one price for every size")
            else:
                prices[f"{tool}:{prefix}*" if colon else tool] = price
        return {key: self.dollars(price) for key, price in prices.items()}

    def tool_price(self, tool: str, name: str) -> str:
        fitting = (key for key in self.tools if key.startswith(f"{tool}:") and f"{tool}:{name}".startswith(key[:-1]))
        return self.tools[max(fitting, key=len, default=tool)]

    def dollars(self, *factors: str) -> str:
        return plain(product(self.dollar_scale, *factors))

    def model(self, name: str) -> Model:
        if name in self.expressions:
            model = self.expression_model(name)
        else:
            model = self.fixed_model(name) if name in self.fixed_prices else self.ratio_model(name)
            if _SIZED_OUTPUT.search(name) and (name not in self.fixed_prices or code.size_factors(name) is None):
                self.draft.remark(
                    "that the gateway may scale by size or quality, with factors that quotad does not know "
                    "(send them as Usage.multipliers)",
                    name,
                )
        if any(rule.options for rule in model.rules):
            self.draft.remark(
                "priced by size, quality or resolution, which a response may not state (the Envoy adapter sends an "
                "image's; otherwise commit them as Usage.options, or the plain price applies)",
                name,
            )
        if any(rule.service_tier for rule in model.rules):
            self.draft.remark(
                "priced by the service tier that the provider says it served, where new-api goes by the one asked for",
                name,
            )
        return self.with_search_fee(name, model) if code.always_searches(name) else model

    def expression_model(self, name: str) -> Model:
        if not self.expressions[name].strip():
            raise Inexpressible("it is billed by an expression that the file does not have")
        try:
            return compile_expression(self.expressions[name], self.dollar_scale)
        except ValueError as error:
            raise PriceFileError(f"{BILLING_EXPR}: {quoted(name)}: {error}") from None

    def fixed_model(self, name: str) -> Model:
        price = self.fixed_prices[name]
        kind = "per_second" if code.is_priced_by_the_second(name) else "per_call"
        if kind == "per_second":
            self.draft.remark("with ModelPrice read as a price per second of video (send Usage.duration)", name)
        if price != "0" and (name in self.ratios["audio"] or name in self.ratios["audio_completion"]):
            self.draft.remark(
                f"that will cost ${self.dollars(price)} a call, where a bug in new-api makes a request with audio free",
                name,
            )
        factors = code.size_factors(name) or []
        if factors:
            self.draft.sized.add(name)
        rules = (Rule(options=options, prices={kind: self.dollars(price, factor)}) for options, factor in factors)
        return Model(prices={kind: self.dollars(price)}, rules=tuple(rules))

    def ratio_model(self, name: str) -> Model:
        ratios = {kind: values[name] for kind, values in self.ratios.items() if name in values}
        model = self.with_completion(name, ratios)
        if (audio := code.audio_input_price(name)) and not ratios.keys() & {"audio", "audio_completion"}:
            prices = {"audio_input": self.dollars(audio), "cached_audio": self.dollars(audio, ratios.get("cache", "1"))}
            model = replace(model, prices=model.prices | prices)
        return self.with_audio_minutes(name, model) if code.transcribes(name) else model

    def with_completion(self, name: str, ratios: Numbers) -> Model:
        coded, stated = code.completion(name), ratios.get("completion")
        locked = coded.ratio if coded and coded.locked else None
        if stated is not None:
            # new-api locks no name with a slash that has an entry.
            if locked in (None, stated) or "CompletionRatioMeta" in self.options or "/" in name:
                return Model(ratios=ratios)
            if not self.exported:
                self.draft.remark(
                    f"with CompletionRatio as written, which new-api overrides in code with {locked}", name
                )
                return Model(ratios=ratios)
        if not (self.exported or locked) and (model := _with_default_completion(name, ratios)):
            self.draft.remark("with no CompletionRatio, given that of the default prices", name)
            return model
        if stated is not None:
            self.draft.remark("with a CompletionRatio that new-api overrides in code, given the one that it uses", name)
        else:
            self.draft.remark(f"with no CompletionRatio, given {'the one in new-api' if coded else 1}", name)
        return Model(ratios=ratios | {"completion": coded.ratio if coded else "1"})

    def with_audio_minutes(self, name: str, model: Model) -> Model:
        self.draft.remark(
            f"whose audio counts as {code.AUDIO_TOKENS_A_MINUTE:,} input tokens a minute if the usage has only seconds",
            name,
        )
        stated = stated_prices(model)
        prices = {kind: stated[kind] for kind in ("input", "output", *model.prices)}
        prices["per_second"] = _SIXTEEN_DIGITS.divide(product(stated["input"], code.AUDIO_TOKENS_A_MINUTE), 60 * 10**6)
        texts = {kind: plain(price) for kind, price in prices.items()}
        return replace(model, rules=(Rule(name="by the second", context_up_to=0, output_up_to=0, prices=texts),))

    def with_search_fee(self, name: str, model: Model) -> Model:
        fee = product(self.tool_price(code.SEARCH_MODEL_TOOL, name), "0.001")

        def with_fee(prices: Numbers) -> Numbers:
            return prices | {"per_call": plain(EXACT.add(fee, Decimal(prices.get("per_call", 0))))}

        rules = tuple(replace(rule, prices=with_fee(rule.prices)) for rule in model.rules)
        return replace(model, prices=with_fee(model.prices), rules=rules)

    def remark_on_surcharges(self) -> None:
        """What providers charge for, and so quotad does."""
        for name in self.draft.models:
            if "claude" in name:
                self.draft.remark('that cost 10% more than in new-api when Anthropic reports inference_geo "us"', name)
            elif code.can_ground(name) and (price := self.tool_price("google_search", name)) != "0":
                self.draft.remark(
                    f"that pay ${price} a thousand for Google searches, which new-api bills once a request or not at "
                    "all (the tool google_search)",
                    name,
                )


def _with_default_completion(name: str, ratios: Numbers) -> Model | None:
    listing = _default_catalogue().find(name)
    prices = listing.tiers[-1].prices if listing else {}
    if not prices.get("input") or "output" not in prices:
        return None
    ratio = quotient(prices["output"], prices["input"])
    if ratio is None:
        # Where the ratio never ends, the price that it gives may still be exact.
        own_input = Fraction(ratios["model"]) * DOLLARS_PER_MILLION_AT_RATIO_1
        if (output := finite_decimal(own_input * Fraction(prices["output"]) / Fraction(prices["input"]))) is not None:
            return Model(ratios=ratios, prices={"output": plain(output)})
        ratio = _SIXTEEN_DIGITS.divide(prices["output"], prices["input"])
    return Model(ratios=ratios | {"completion": plain(ratio)})


@functools.cache
def _default_catalogue() -> Catalogue:
    return Catalogue(defaults.default_document())
