"""What a usage should cost, in plain Fractions. It shares no code with quotad.pricing."""

import json
import math
import re
from datetime import UTC, datetime
from fractions import Fraction
from zoneinfo import ZoneInfo

INPUTS = ["input", "cache_read", "cache_write", "cache_write_1h", "audio_input", "cached_audio", "image_input"]
INPUTS += ["cached_image"]
OUTPUTS = ["output", "reasoning", "audio_output", "image_output"]


def rounded(exact):
    """Half up, and at least 1 for a cost above zero."""
    return max(math.floor(exact + Fraction(1, 2)), 1) if exact else 0


def token_charge(input_tokens, output_tokens, *, cached=0, model="1", completion="1", cache="1", group="1"):
    """The token formula. Give the ratios as text or Fractions."""
    weighted = input_tokens + cached * Fraction(cache) + output_tokens * Fraction(completion)
    return rounded(weighted * Fraction(model) * Fraction(group))


class Oracle:
    """Prices a Usage message by a price book's document."""

    def __init__(self, document):
        self.book = json.loads(document)

    def charge(self, model, usage, group="default", *, ratio=None, time_ms=0):
        """`ratio` replaces the group's."""
        group_ratio = Fraction(self.book["groups"][group] if ratio is None else ratio)
        return rounded(self.dollars(model, usage, time_ms) * group_ratio * 500_000)

    def dollars(self, name, usage, time_ms=0):
        entry = self.book["models"][best_match(self.book["models"], name)]
        entry = self.book["models"][entry["alias"]] if "alias" in entry else entry
        counts = {kind: getattr(usage, f"{kind}_tokens") for kind in INPUTS + OUTPUTS}
        rule = next((rule for rule in entry.get("rules", []) if applies(rule, usage, counts, time_ms)), entry)
        prices = from_ratios(rule.get("ratios")) | fractions(rule.get("prices", {}))
        calls = usage.calls or 1
        total = sum(count * price_of(kind, prices) for kind, count in counts.items()) / Fraction(10**6)
        total += calls * prices.get("per_call", 0)
        total += usage.characters * prices.get("characters", prices.get("input", 0)) / Fraction(10**6)
        bounds = fractions(entry.get("bounds", {}))
        if usage.HasField("duration"):
            seconds = max(Fraction(usage.duration.ToNanoseconds(), 10**9), bounds.get("minimum_seconds", 0))
            total += calls * prices.get("per_second", 0) * seconds
        step = bounds.get("pixel_step") or Fraction(1)
        total += calls * prices.get("per_megapixel", 0) * math.ceil(usage.pixels / step) * step / 10**6
        total *= math.prod(map(Fraction, usage.multipliers.values()))
        total = total and max(total, bounds.get("minimum_charge", 0))
        total += sum(count * self.tool_price(tool, name, entry) / 1000 for tool, count in usage.tool_calls.items())
        return total + sum(self.dollars(other.model, other.usage, time_ms) for other in usage.other_models)

    def tool_price(self, tool, name, entry):
        tools = self.book.get("tools", {})
        return Fraction(entry.get("tools", {}).get(tool) or tools[best_match(tools, f"{tool}:{name}") or tool])


def best_match(keys, name):
    if name in keys:
        return name
    fitting = [key for key in keys if "*" in key and re.fullmatch(".*".join(map(re.escape, key.split("*"))), name)]
    return min(fitting, key=lambda key: (-len(key.replace("*", "")), key), default=None)


def fractions(texts):
    return {key: Fraction(text) for key, text in texts.items()}


def from_ratios(texts):
    if not texts:
        return {}
    ratios = fractions(texts)
    cache = ratios.get("cache", 1)
    weights = {"input": 1, "output": ratios.get("completion", 1), "cache_read": cache}
    weights["cache_write"] = ratios.get("create_cache", Fraction(5, 4))
    if "image" in ratios:
        weights |= {"image_input": ratios["image"], "cached_image": ratios["image"] * cache}
    if "image_output" in ratios:
        weights["image_output"] = ratios["image_output"]
    if "audio" in ratios or "audio_completion" in ratios:
        audio = ratios.get("audio", 1)
        weights |= {"audio_input": audio, "cached_audio": audio * cache}
        weights["audio_output"] = audio * ratios.get("audio_completion", 1)
    return {kind: weight * ratios["model"] * 2 for kind, weight in weights.items()}


def price_of(kind, prices):
    if kind in prices or kind in ("input", "output"):
        return prices.get(kind, 0)
    if kind == "cache_write_1h" and "cache_write" in prices:
        return prices["cache_write"] * Fraction(8, 5)
    if kind.startswith("cached_"):
        uncached = kind.removeprefix("cached_") + "_input"
        return price_of(uncached if uncached in prices else "cache_read", prices)
    return price_of("input" if kind in INPUTS else "output", prices)


def applies(rule, usage, counts, time_ms):
    tier = ["standard", "priority", "flex", "batch", "ultrafast"][usage.service_tier]
    for measure, kinds in (("context", INPUTS), ("output", OUTPUTS)):
        count = sum(counts[kind] for kind in kinds if kind not in rule.get("uncounted", []))
        if not rule.get(f"{measure}_above", -1) < count <= rule.get(f"{measure}_up_to", math.inf):
            return False
    now = datetime.fromtimestamp(time_ms // 1000, UTC)
    local = now.astimezone(ZoneInfo(rule.get("zone", "UTC")))
    clock, day = f"{local:%H:%M}", ["mon", "tue", "wed", "thu", "fri", "sat", "sun"][local.weekday()]
    spans = [span.split("-") for span in rule.get("hours", ["00:00-24:00"])]
    days = [text.split("..") for text in rule.get("dates", ["0000..9999"])]
    used = counts | {"characters": usage.characters, "pixels": usage.pixels}
    return (
        rule.get("service_tier", tier) == tier
        and all(used[kind] for kind in rule.get("uses", []))
        and all(usage.options.get(name, "").lower() == value for name, value in rule.get("options", {}).items())
        and any(ends[0] <= f"{local:%Y-%m-%d}" <= ends[-1] for ends in days)
        and f"{now:%Y-%m-%dT%H:%M:%SZ}" >= rule.get("since", "")
        and day in rule.get("weekdays", [day])
        and any(start <= clock < end if start < end else not end <= clock < start for start, end in spans)
    )
