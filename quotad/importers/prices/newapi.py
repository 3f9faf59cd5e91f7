"""Makes a book from new-api's options, with its rules of precedence and its defaults."""

import decimal
import functools
import re
from decimal import Decimal
from fractions import Fraction
from typing import Any

from quotad.constants import QUOTA_PER_DOLLAR
from quotad.importers.prices.draft import Draft, Inexpressible, PriceFileError, mapping, number, numbers, quoted
from quotad.importers.prices.expressions import compile_expression
from quotad.pricing import defaults
from quotad.pricing.catalogue import Catalogue
from quotad.pricing.decimals import EXACT, finite_decimal, plain, product, quotient
from quotad.pricing.schema import Model, Numbers
from quotad.pricing.tiers import DOLLARS_PER_MILLION_AT_RATIO_1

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
_LOCKED_COMPLETION = re.compile(r"gpt-5(?!\.)|gpt-5\.4|o1|o3|.*claude-(3|4|(sonnet|opus|haiku)-4)|mistral-")
_VIDEO_BY_THE_SECOND = re.compile(r"sora-|veo-|wanx?2\.\d+-(t2v|i2v|kf2v|s2v)")
_SIZED_OUTPUT = re.compile(r"\b(sora|veo|wan|video|kling|vidu|hailuo|seedance|jimeng|dall-e)", re.IGNORECASE)
_GEMINI_FLASH = re.compile(r"gemini-2\.[05]-flash")


def fill_draft(draft: Draft, options: dict[str, Any]) -> Draft:
    reader = _Options(draft, options)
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
    return draft


class _Options:
    def __init__(self, draft: Draft, options: dict[str, Any]) -> None:
        self.draft = draft
        self.options = options
        self.ratios = {kind: numbers(options.get(key, {}), key) for key, kind in RATIO_OPTIONS.items()}
        for name, meta in self.section("CompletionRatioMeta").items():
            place = f"CompletionRatioMeta: {quoted(name)}"
            effective = number(mapping(meta, place).get("ratio"), place)
            if name in self.ratios["model"]:
                self.ratios["completion"][name] = effective
        self.fixed_prices = numbers(options.get("ModelPrice", {}), "ModelPrice")
        self.expressions = self.read_expressions()
        self.dollar_scale = self.read_dollar_scale()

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
            prices = defaults.TOOL_PRICES | numbers(self.section(TOOL_PRICES_KEY), TOOL_PRICES_KEY)
            self.draft.tools = {key: plain(product(price, self.dollar_scale)) for key, price in prices.items()}

    def model(self, name: str) -> Model:
        if name in self.expressions:
            return self.expression_model(name)
        if _SIZED_OUTPUT.search(name):
            self.draft.remark(
                "that the gateway may scale by size or quality, with factors that are in its code and in no export "
                "(send them as Usage.multipliers)",
                name,
            )
        if name not in self.fixed_prices:
            return self.ratio_model(name)
        kind = "per_second" if _VIDEO_BY_THE_SECOND.match(name) else "per_call"
        if kind == "per_second":
            self.draft.remark("with ModelPrice read as a price per second of video (send Usage.duration)", name)
        return Model(prices={kind: plain(product(self.fixed_prices[name], self.dollar_scale))})

    def expression_model(self, name: str) -> Model:
        if not self.expressions[name].strip():
            raise Inexpressible("it is billed by an expression that the file does not have")
        try:
            return compile_expression(self.expressions[name], self.dollar_scale)
        except ValueError as error:
            raise PriceFileError(f"{BILLING_EXPR}: {quoted(name)}: {error}") from None

    def ratio_model(self, name: str) -> Model:
        ratios = {kind: values[name] for kind, values in self.ratios.items() if name in values}
        if _GEMINI_FLASH.match(name) and "audio" not in ratios:
            self.draft.remark(
                "with audio input at the text price, where the gateway has its own price in code (set AudioRatio)", name
            )
        if "completion" not in ratios:
            return self.with_default_completion(name, ratios)
        if "CompletionRatioMeta" not in self.options and _LOCKED_COMPLETION.match(name):
            self.draft.remark(
                f"with CompletionRatio as written, which new-api overrides in code ({COMPLETE_EXPORT} and "
                "/api/pricing have the value that it uses)",
                name,
            )
        return Model(ratios=ratios)

    def with_default_completion(self, name: str, ratios: Numbers) -> Model:
        listing = _default_catalogue().find(name)
        prices = listing.tiers[-1].prices if listing else {}
        if not prices.get("input") or "output" not in prices:
            self.draft.remark("with no CompletionRatio, given 1", name)
            return Model(ratios=ratios | {"completion": "1"})
        self.draft.remark("with no CompletionRatio, given that of the default prices", name)
        ratio = quotient(prices["output"], prices["input"])
        if ratio is None:
            # Where the ratio never ends, the price that it gives may still be exact.
            own_input = Fraction(ratios["model"]) * DOLLARS_PER_MILLION_AT_RATIO_1
            if (
                output := finite_decimal(own_input * Fraction(prices["output"]) / Fraction(prices["input"]))
            ) is not None:
                return Model(ratios=ratios, prices={"output": plain(output)})
            ratio = decimal.Context(prec=16).divide(prices["output"], prices["input"])
        return Model(ratios=ratios | {"completion": plain(ratio)})


@functools.cache
def _default_catalogue() -> Catalogue:
    return Catalogue(defaults.default_document())
