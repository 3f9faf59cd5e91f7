"""Explains a difference by setting new-api's charge, rebuilt from the ratios that it logged, beside ours.

Every term that differs is a reason. If the rebuilt charge is not the logged one, that is a reason too, so a row is
never called explained by a guess.
"""

import base64
import functools
from collections.abc import Iterator
from decimal import Context, Decimal
from typing import NamedTuple

from quotad.constants import QUOTA_PER_DOLLAR
from quotad.importers.prices.draft import Inexpressible
from quotad.importers.prices.expression_syntax import parse
from quotad.importers.prices.expressions import compile_expression
from quotad.importers.reconcile.doubts import at_tier
from quotad.importers.reconcile.rows import Details, Row, is_search_models_fee, task_factors
from quotad.pricing import checks, schema
from quotad.pricing.book import Book
from quotad.pricing.catalogue import Listing
from quotad.pricing.decimals import EXACT, ONE, ZERO, plain, product, quotient, whole_points
from quotad.pricing.pricer import Pricer
from quotad.pricing.tiers import DOLLARS_PER_MILLION_AT_RATIO_1, ONE_HOUR_WRITE_FACTOR, Prices
from quotad.refusals import Refused
from quotad.v1.itemisation_pb2 import Itemisation
from quotad.v1.usage_pb2 import Usage

# The ratio that sets the price of each kind of token, and the kind whose price it multiplies.
_RATIOS = {
    "output": ("completion_ratio", "input"),
    "cache_read": ("cache_ratio", "input"),
    "cache_write": ("create_cache_ratio", "input"),
    "cache_write_1h": ("create_cache_ratio_1h", "input"),
    "image_input": ("image_ratio", "input"),
    "image_output": ("image_output_ratio", "input"),
    "audio_input": ("audio_ratio", "input"),
    "audio_output": ("audio_completion_ratio", "audio_input"),
}
_CACHE_VARIABLES = {"cache_read": "cr", "cache_write": "cc", "cache_write_1h": "cc1h"}

_quotient = functools.lru_cache(maxsize=4096)(quotient)


class Reason(NamedTuple):
    code: str
    text: str


class Charge(NamedTuple):
    """A row, and our pricing of it."""

    row: Row
    details: Details
    usage: Usage
    time_ms: int
    itemisation: Itemisation
    listing: Listing
    # What new-api multiplied a task's price by, and the book does not.
    unpriced_factors: dict[str, str]


def explain(charge: Charge) -> list[Reason]:
    row, details = charge.row, charge.details
    if not (row.quota or row.prompt_tokens or row.completion_tokens or details.is_task):
        return [Reason("no_tokens", "new-api charges nothing when input and output are both 0")]
    if details.per_call and details.is_audio and not row.quota:
        return [Reason("free_audio", "a bug in new-api makes a request with audio free if its model has a ModelPrice")]
    if details.model_ratio is None and not (details.per_call or details.expr_b64):
        return [Reason("unexplained", "the row does not record its ratios")]
    ours = _prices_in(charge.itemisation)
    try:
        theirs, free_kinds = _logged_prices(charge, ours)
    except (Inexpressible, Refused, ValueError) as error:
        return [Reason("expression", f"the row's billing expression cannot be followed: {error}")]
    if tier := _tier_asked_for(charge):
        text = (
            f"new-api charged for the {tier} tier as asked, and quotad does so only if the provider says it served it"
        )
        return [Reason("service_tier", text)]
    tokens = _tokens_billed(charge)
    reasons = [
        *_group_reasons(charge),
        *_price_reasons(charge, theirs, ours),
        *_factor_reasons(charge),
        *_tool_reasons(charge),
        *_cache_reasons(charge, free_kinds),
        *_count_reasons(charge, tokens),
    ]
    rebuilt = _rebuild(charge, {kind: theirs[kind] for kind in theirs.keys() - free_kinds}, tokens)
    if abs(EXACT.subtract(rebuilt, row.quota)) > 1:
        return [*reasons, _unexplained(charge, rebuilt)]
    return reasons or [_rounding(charge)]


def _tier_asked_for(charge: Charge) -> str:
    """The service tier at which the row's expression gives its charge, if the standard one does not."""
    if not charge.details.expr_b64:
        return ""
    tiers = _expression(charge.details.expr_b64).service_tiers
    for tier in ("standard", *tiers) if tiers else ():
        prices, _ = _logged_prices(charge._replace(usage=at_tier(charge.usage, tier)), {})
        if abs(EXACT.subtract(_rebuild(charge, prices, _tokens_billed(charge)), charge.row.quota)) <= 1:
            return "" if tier == "standard" else tier
    return ""


def _prices_in(itemisation: Itemisation) -> Prices:
    return {line.kind: Decimal(line.price) for line in itemisation.lines if line.kind not in ("tool", "multiplier")}


def _logged_prices(charge: Charge, ours: Prices) -> tuple[Prices, set[str]]:
    """The prices that the row implies, and the kinds of token that new-api left free in spite of them."""
    details = charge.details
    if details.per_call:
        return {"per_call": details.model_price}, set()
    if not details.expr_b64:
        return _prices_of_ratios(details, ours), set()
    pricer, variables, _ = _expression(details.expr_b64)
    counts = Usage.FromString(charge.usage.SerializeToString())
    counts.tool_calls.clear()
    prices = _prices_in(Itemisation.FromString(pricer.itemise(counts.SerializeToString(), charge.time_ms)))
    unnamed = {kind for kind, variable in _CACHE_VARIABLES.items() if variable not in variables and kind in prices}
    return prices, unnamed if details.prompt_excludes_cache else set()


class _Expression(NamedTuple):
    pricer: Pricer
    variables: set[str]
    service_tiers: list[str]


@functools.lru_cache(maxsize=1024)
def _expression(encoded: str) -> _Expression:
    text = base64.b64decode(encoded).decode()
    model = compile_expression(text, ONE)
    checks.check_model("logged", model)
    document = checks.encode_checked(schema.Table(groups={"default": "1"}, models={"logged": model}))
    tiers = sorted({rule.service_tier for rule in model.rules if rule.service_tier})
    return _Expression(Pricer(Book(document, 0), "logged", "default"), parse(text).names(), [*tiers])


def _prices_of_ratios(details: Details, ours: Prices) -> Prices:
    """A ratio that the row leaves out is taken to be the book's."""
    writes = (
        details.cache_creation_ratio if details.cache_creation_ratio is not None else details.cache_creation_ratio_5m
    )
    long_writes = details.cache_creation_ratio_1h
    if long_writes is None and writes is not None:
        long_writes = product(writes, ONE_HOUR_WRITE_FACTOR)
    ratios = {
        "output": details.completion_ratio,
        "cache_read": details.cache_ratio,
        "cache_write": writes,
        "cache_write_1h": long_writes,
        "image_input": details.image_ratio,
        "image_output": details.completion_ratio if details.image_output_ratio is None else details.image_output_ratio,
        "audio_input": details.audio_ratio,
        "audio_output": details.audio_completion_ratio,
    }
    prices = {"input": product(details.model_ratio or ZERO, DOLLARS_PER_MILLION_AT_RATIO_1)}
    for kind, ratio in ratios.items():
        base = _RATIOS[kind][1]
        if ratio is None:
            ratio = _quotient(ours.get(kind), ours.get(base))
        prices[kind] = product(prices[base], ONE if ratio is None else ratio)
    if details.audio_input_price is not None:
        prices["audio_input"] = details.audio_input_price
    return prices


def _tokens_billed(charge: Charge) -> dict[str, int]:
    """The split that new-api charged for. An expression's is ours."""
    row, details = charge.row, charge.details
    if details.expr_b64:
        return _tokens_of(charge.usage)
    if details.is_audio:
        return {
            "input": row.prompt_tokens - details.audio_input if details.text_input is None else details.text_input,
            "audio_input": details.audio_input,
            "output": row.completion_tokens - details.audio_output
            if details.text_output is None
            else details.text_output,
            "audio_output": details.audio_output,
        }
    parts = details.image_input + details.audio_input_token_count
    if not details.prompt_excludes_cache:
        parts += details.cache_tokens + details.cache_writes
    return {
        "input": max(row.prompt_tokens - parts, 0),
        "cache_read": details.cache_tokens,
        "cache_write": details.cache_writes - details.cache_creation_tokens_1h,
        "cache_write_1h": details.cache_creation_tokens_1h,
        "image_input": details.image_input,
        "audio_input": details.audio_input_token_count,
        "output": row.completion_tokens - details.image_output_tokens,
        "image_output": details.image_output_tokens,
    }


def _tokens_of(usage: Usage) -> dict[str, int]:
    return {field.name[:-7]: count for field, count in usage.ListFields() if field.name.endswith("_tokens")}


def _rebuild(charge: Charge, prices: Prices, tokens: dict[str, int]) -> Decimal:
    """The exact quota that the row's own prices give."""
    dollars = product(prices.get("per_call", ZERO), charge.usage.calls or 1)
    for kind, count in tokens.items():
        dollars = EXACT.fma(prices.get(kind, ZERO), EXACT.scaleb(count, -6), dollars)
    dollars = product(dollars, *task_factors(charge.row, charge.details).values())
    for fee in charge.details.tool_fees():
        dollars = EXACT.fma(fee.price, EXACT.scaleb(fee.count, -3), dollars)
    logged = charge.details.group_ratio
    return product(dollars, charge.itemisation.group_ratio if logged is None else logged, QUOTA_PER_DOLLAR)


def _differs(code: str, subject: str, logged: Decimal, ours: Decimal, unit: str = "") -> Reason:
    return Reason(code, f"{subject} is {unit}{plain(logged)} in the log and {unit}{plain(ours)} in the book")


def _group_reasons(charge: Charge) -> Iterator[Reason]:
    logged, ours = charge.details.group_ratio, Decimal(charge.itemisation.group_ratio)
    if logged is not None and logged != ours:
        subject = "the ratio for this user's group" if charge.details.user_group_ratio >= 0 else "group ratio"
        yield _differs("group_ratio", subject, logged, ours)


def _price_reasons(charge: Charge, theirs: Prices, ours: Prices) -> Iterator[Reason]:
    fees = [fee for fee in charge.details.tool_fees() if is_search_models_fee(charge.row, fee)]
    if fees:
        logged_call = EXACT.fma(fees[0].price, Decimal("0.001"), theirs.get("per_call", ZERO))
        if logged_call != (our_call := ours.get("per_call", ZERO)):
            yield _differs("search_fee", "the price of a request with its search", logged_call, our_call, "$")
        if charge.details.per_call:
            return
    if charge.details.per_call:
        # A task logs its plain price, and an image the price of its size.
        prices = charge.listing.tiers[-1].prices if charge.details.is_task else ours
        price = prices.get("per_call", prices.get("per_second"))
        if price is None or "input" in ours:
            yield Reason("billing_mode", "the log charges by the call, and the book by the token")
        elif price != theirs["per_call"]:
            chosen = " and ".join(f"{option} {value}" for option, value in sorted(charge.usage.options.items()))
            subject = f"the price of a call with {chosen}" if chosen else "the price of a call"
            yield _differs("model_price", subject, theirs["per_call"], price, "$")
        return
    if "input" not in ours or (not fees and ours.get("per_call", ZERO) != theirs.get("per_call", ZERO)):
        yield Reason("billing_mode", "the log and the book do not have the same fixed price for a call")
        return
    used = _tokens_of(charge.usage)
    suffix = f" (its rule: {charge.itemisation.rule})" if charge.itemisation.rule else ""
    for kind, price in ours.items():
        logged = theirs.get(kind)
        if logged is None or logged == price or not (kind in used or (kind == "input" and not charge.details.expr_b64)):
            continue
        if reason := _token_price_reason(charge.details, kind, theirs, ours):
            yield Reason(reason.code, reason.text + suffix)


def _token_price_reason(details: Details, kind: str, theirs: Prices, ours: Prices) -> Reason | None:
    """In new-api's terms where the row has them. None if the kind's own ratio agrees, and only its base differs."""
    subject = f"the price of a million {kind.replace('_', ' ')} tokens"
    if details.expr_b64:
        return _differs("expression", subject, theirs[kind], ours[kind], "$")
    if kind == "input":
        return _differs("model_ratio", "model ratio", product(theirs[kind], "0.5"), product(ours[kind], "0.5"))
    if kind == "audio_input" and details.audio_input_price is not None:
        return _differs("audio_price", subject, theirs[kind], ours[kind], "$")
    code, base = _RATIOS[kind]
    if kind == "cache_read" and details.is_audio:
        return None
    logged, our_ratio = _quotient(theirs[kind], theirs[base]), _quotient(ours[kind], ours.get(base))
    if logged is None or our_ratio is None:
        return _differs(code, subject, theirs[kind], ours[kind], "$")
    return None if logged == our_ratio else _differs(code, code.replace("_", " "), logged, our_ratio)


def _factor_reasons(charge: Charge) -> Iterator[Reason]:
    for name, factor in charge.unpriced_factors.items():
        times = plain(Decimal(factor))
        yield Reason("unpriced_factor", f"new-api multiplied by {times} for {name}, which the book has no price for")


def _tool_reasons(charge: Charge) -> Iterator[Reason]:
    for fee in charge.details.tool_fees():
        for line in charge.itemisation.lines:
            if (line.kind, line.name) == ("tool", fee.name) and (price := Decimal(line.price)) != fee.price:
                yield _differs("tool_price", f"the price of 1,000 {fee.name} calls", fee.price, price, "$")


def _cache_reasons(charge: Charge, free_kinds: set[str]) -> Iterator[Reason]:
    if free_kinds:
        yield Reason(
            "unnamed_cache", "new-api leaves Anthropic's cache tokens free if the expression does not name them"
        )
    if charge.details.is_audio and charge.details.cache_tokens and not charge.details.expr_b64:
        yield Reason("audio_cache", "new-api gives an audio request no discount for cached tokens")


def _count_reasons(charge: Charge, tokens: dict[str, int]) -> Iterator[Reason]:
    theirs, ours = sum(tokens.values()), sum(_tokens_of(charge.usage).values())
    if theirs != ours and not charge.details.per_call:
        yield Reason("token_counts", f"new-api billed {theirs} tokens, and the request's totals come to {ours}")


def _rounding(charge: Charge) -> Reason:
    exact = charge.itemisation.exact_quota
    if abs(EXACT.subtract(Decimal(exact), charge.row.quota)) > 1:
        return Reason("unexplained", "no ratio that the row records differs from the book's")
    if charge.details.is_task:
        return Reason("video_truncated", f"new-api truncates the charge for a video, which is exactly {exact}")
    if charge.details.expr_b64:
        return Reason("float_expression", f"new-api computes expressions in floats, and the charge is exactly {exact}")
    return Reason("rounding", f"new-api rounded another way, and the charge is exactly {exact}")


def _unexplained(charge: Charge, rebuilt: Decimal) -> Reason:
    if charge.details.per_call and rebuilt:
        factor = plain(Context(prec=4).divide(charge.row.quota, rebuilt))
        return Reason("unrecorded_factor", f"the log charged {factor} times its price, for a count, size or quality")
    return Reason("unexplained", f"the row's own ratios give {whole_points(rebuilt)}")
