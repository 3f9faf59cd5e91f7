"""Reads one-hub's price list, as /api/prices gives it."""

from typing import Any

from quotad.importers.prices.draft import Draft, Inexpressible, PriceFileError, mapping, number, numbers, quoted
from quotad.pricing.decimals import plain, product
from quotad.pricing.schema import Model
from quotad.pricing.tiers import DOLLARS_PER_MILLION_AT_RATIO_1

_DOLLARS_A_CALL_AT_RATIO_1 = "0.002"
_ANTHROPIC_CHANNEL = 14
# Each extra ratio's kind of token, and the price that it multiplies.
_EXTRAS = {
    "cached_tokens": ("cache_read", "input"),
    "cached_read_tokens": ("cache_read", "input"),
    "cached_write_tokens": ("cache_write", "input"),
    "cached_write_1h_tokens": ("cache_write_1h", "input"),
    "input_audio_tokens": ("audio_input", "input"),
    "input_image_tokens": ("image_input", "input"),
    "output_audio_tokens": ("audio_output", "output"),
    "output_image_tokens": ("image_output", "output"),
    "reasoning_tokens": ("reasoning", "output"),
}
_ANTHROPIC_DEFAULTS = {"cached_read_tokens": "0.1", "cached_write_tokens": "1.25"}


def recognises(content: dict[str, Any]) -> bool:
    rows = content.get("data")
    return isinstance(rows, list) and any(isinstance(row, dict) and {"model", "input"} <= row.keys() for row in rows)


def read(content: dict[str, Any]) -> Draft:
    draft = Draft("one-hub's price list")
    draft.remark("one-hub rounds each charge up and quotad to the nearest point, so a charge may be a point less")
    for index, entry in enumerate(content["data"], 1):
        row = mapping(entry, f"entry {index}")
        name = row.get("model")
        if not isinstance(name, str):
            raise PriceFileError(f"entry {index}: it has no model")
        try:
            model = _model(draft, name, row)
            if draft.models.get(name, model) != model:
                raise Inexpressible("it is listed twice, with different prices")
            if name not in draft.left_out:
                draft.add(name, model)
        except Inexpressible as reason:
            draft.models.pop(name, None)
            draft.left_out[name] = str(reason)
    return draft


def _model(draft: Draft, name: str, row: dict[str, Any]) -> Model:
    place, kind = f"model {quoted(name)}", row.get("type", "tokens")
    if "*" in name[:-1]:
        raise Inexpressible("`*` within this name is plain text to one-hub, and would be a wildcard here")
    if kind == "times":
        price = product(number(row.get("input"), f"{place}: input"), _DOLLARS_A_CALL_AT_RATIO_1)
        return Model(prices={"per_call": plain(price)})
    if kind != "tokens":
        raise Inexpressible(f"its type is {quoted(kind)}, not tokens or times")
    prices = {
        side: product(number(row.get(side), f"{place}: {side}"), DOLLARS_PER_MILLION_AT_RATIO_1)
        for side in ("input", "output")
    }
    stated = numbers(row.get("extra_ratios") or {}, f"{place}: extra_ratios")
    extras = {key.removesuffix("_ratio"): ratio for key, ratio in stated.items()}
    # one-hub counts Anthropic's cache reads under one key, and everyone else's under another.
    if row.get("channel_type") == _ANTHROPIC_CHANNEL or "claude" in name.lower():
        extras = _ANTHROPIC_DEFAULTS | extras
        extras.pop("cached_tokens", None)
    elif "cached_tokens" in extras:
        extras.pop("cached_read_tokens", None)
    for key, ratio in extras.items():
        if key in _EXTRAS:
            priced, side = _EXTRAS[key]
            prices[priced] = product(prices[side], ratio)
        elif ratio != "1":
            draft.remark(f"with the extra ratio {quoted(key)}, which is ignored", name)
    return Model(prices={priced: plain(price) for priced, price in prices.items()})
