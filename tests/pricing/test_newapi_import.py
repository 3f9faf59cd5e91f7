"""new-api's forms, the prices in its code, and its billing expressions."""

import json
import re
from datetime import datetime
from fractions import Fraction

import pytest

from quotad.importers.prices import newapi_code
from quotad.importers.prices.files import PriceFileError, read_prices
from quotad.pricing import PriceBook, Usage
from quotad.refusals import Refused
from tests.support.books import book_of, read
from tests.support.oracle import rounded, token_charge

TIERED = 'len <= 1000 ? tier("short", p * 2 + c * 12 + cr * 0.2) : tier("long", p * 4 + c * 18 + cr * 0.4)'
OPTIONS = {
    "ModelRatio": {"chat": 1.25, "tiered": 99, "image": 99},
    "CompletionRatio": {"chat": 4},
    "CacheRatio": {"chat": 0.5},
    "ModelPrice": {"image": 0.04, "tiered": 99},
    "billing_setting.billing_mode": {"tiered": "tiered_expr"},
    "billing_setting.billing_expr": {"tiered": TIERED},
}
SNAKE_KEYS = ("model_ratio", "completion_ratio", "cache_ratio", "model_price", "billing_mode", "billing_expr")
OPTION_ROWS = [{"key": key, "value": json.dumps(value)} for key, value in OPTIONS.items()]
PRICING_ROWS = [
    {
        "model_name": "chat",
        "quota_type": 0,
        "model_ratio": 1.25,
        "model_price": 0,
        "completion_ratio": 4,
        "cache_ratio": 0.5,
    },
    {"model_name": "image", "quota_type": 1, "model_ratio": 0, "model_price": 0.04, "completion_ratio": 0},
    {
        "model_name": "tiered",
        "quota_type": 0,
        "model_ratio": 37.5,
        "billing_mode": "tiered_expr",
        "billing_expr": TIERED,
    },
    {"model_name": "unpriced", "quota_type": 0, "model_ratio": 37.5, "model_price": 0, "completion_ratio": 1},
]
FORMS = {
    "options": {"success": True, "data": [*OPTION_ROWS, {"key": "SMTPToken", "value": "hunter2"}]},
    "ratio_config": {"success": True, "data": dict(zip(SNAKE_KEYS, OPTIONS.values(), strict=True))},
    "pricing": {"data": PRICING_ROWS, "group_ratio": {"default": 1}, "vendors": []},
    "moleapi": {"version": 1, "exported_at": "2026-08-01", "pricing": OPTIONS},
    "strings": {key: json.dumps(value) for key, value in OPTIONS.items()},
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_book(form):
    assert read(FORMS[form]).document == read(OPTIONS).document


def test_an_expression_wins_over_a_fixed_price_which_wins_over_a_ratio():
    book, usage = book_of(OPTIONS), Usage(input_tokens=100)
    assert [book.price(model, usage) for model in ("chat", "image", "tiered")] == [125, 20_000, 100]
    assert book_of({"ModelRatio": {"m": 1}, "ModelPrice": {"m": 0}}).price("m", usage) == 0


def test_the_placeholder_ratio_is_not_a_price():
    assert list(read(FORMS["pricing"]).draft.left_out) == ["unpriced"]


def test_effective_completion_ratios_win_and_raw_ones_are_flagged():
    raw = {"ModelRatio": {"o3-x": 1}, "CompletionRatio": {"o3-x": 2}}
    assert re.search("overrides in code.*o3-x", read(raw).notes[0])
    effective = raw | {"CompletionRatioMeta": {"o3-x": {"ratio": 4, "locked": True}}}
    assert (book_of(effective).price("o3-x", Usage(output_tokens=10)), read(effective).notes) == (40, [])


def test_a_missing_completion_ratio_is_filled_in_and_listed():
    prices = {"ModelRatio": {"gpt-4o": 1, "own": 1, "gemini-2.5-flash": 0.15}, "AudioRatio": {"gemini-2.5-flash": 1}}
    usage = Usage(output_tokens=10**9)
    assert [book_of(prices).price(model, usage) for model in prices["ModelRatio"]] == [4 * 10**9, 10**9, 1_250_000_000]
    assert read(prices).notes == [
        "2 models with no CompletionRatio, given that of the default prices: gpt-4o, gemini-2.5-flash",
        "1 model with no CompletionRatio, given 1: own",
    ]


def exported(options):
    return {"data": [{"key": key, "value": json.dumps(value)} for key, value in options.items()]}


@pytest.mark.parametrize(
    ("name", "stated", "ratio"),
    [
        ("gemini-2.0-flash", None, 4),
        ("gemini-1.5-pro", 9, 4),
        ("gpt-4-turbo", 9, 3),
        ("command-r-plus", 9, 5),
        ("gpt-3.5-turbo", 9, 9),
        ("gpt-3.5-turbo", None, 2),
        ("anthropic/claude-3-haiku", 9, 9),
        ("anthropic/claude-3-haiku", None, 5),
        ("deepseek-chat", None, 1),
    ],
)
def test_an_export_has_the_completion_ratios_that_the_gateway_uses(name, stated, ratio):
    options = {"ModelRatio": {name: 1}, "CompletionRatio": {name: stated} if stated else {}}
    assert book_of(exported(options)).price(name, Usage(output_tokens=1)) == ratio


CODED = {
    "ModelRatio": {"gemini-2.0-flash": 1, "gpt-4o-search-preview": 1, "gpt-4o-mini": 1, "whisper-1": 15},
    "ModelPrice": {"dall-e-2": 0.02, "dall-e-3": 0.04, "veo-3.1-generate": 0.4},
    "tool_price_setting.prices": {"web_search:gpt-4o": 50, "web_search_preview:gpt-4o*": 30},
}


@pytest.mark.parametrize(
    ("name", "usage", "quota"),
    [
        ("gemini-2.0-flash", Usage(output_tokens=1), 4),
        ("gemini-2.0-flash", Usage(audio_input_tokens=1000), 350),
        ("gpt-4o-search-preview", Usage(input_tokens=100), 15_100),
        ("gpt-4o-mini", Usage(tool_calls={"web_search": 1}), 25_000),
        ("gpt-4o-mini", Usage(tool_calls={"web_search_preview": 1}), 12_500),
        ("whisper-1", Usage(duration={"seconds": 60}), 15_000),
        ("whisper-1", Usage(input_tokens=1000), 15_000),
        ("whisper-1", Usage(audio_input_tokens=1000, duration={"seconds": 60}), 15_000),
        ("dall-e-2", Usage(options={"size": "256x256", "quality": "hd"}), 4000),
        ("dall-e-3", Usage(options={"size": "1024x1024", "quality": "standard"}), 20_000),
        ("dall-e-3", Usage(options={"size": "1024x1024", "quality": "hd"}), 40_000),
        ("dall-e-3", Usage(options={"size": "1024x1792"}, calls=2), 80_000),
        ("dall-e-3", Usage(options={"size": "1024x1792", "quality": "hd"}), 60_000),
        ("veo-3.1-generate", Usage(options={"resolution": "4K"}, duration={"seconds": 2}), 600_000),
    ],
)
def test_the_prices_in_new_apis_code(name, usage, quota):
    assert book_of(CODED).price(name, usage) == quota


def test_an_export_without_expressions_says_so():
    assert "no billing expressions" in read({"data": {"model_ratio": {"m": 1}}}).notes[0]


def test_only_new_apis_own_wildcards_are_patterns():
    prices = {"ModelRatio": {"gpt-4-gizmo-*": 1, "gemini-2.5-pro-thinking-*": 2, "*-openai-compact": 3, "gpt-*": 4}}
    names = ("gpt-4-gizmo-g-1", "gemini-2.5-pro-preview-thinking-128", "x-openai-compact")
    assert [book_of(prices).price(name, Usage(input_tokens=1)) for name in names] == [1, 2, 3]
    assert list(read(prices).draft.left_out) == ["gpt-*"]


def test_groups_tools_and_another_quota_per_unit():
    book = book_of(
        OPTIONS
        | {"QuotaPerUnit": "300000", "GroupRatio": {"vip": 0.5}, "GroupGroupRatio": {"gold": {"vip": 0.1}}}
        | {"tool_price_setting.prices": {"web_search:ch*": 20}}
    )
    assert book.price("chat", Usage(input_tokens=800), "vip", account_group="gold") == 100
    assert book.price("image", Usage(), "vip") == 6000
    assert book.price("tiered", Usage(input_tokens=1000)) == 600
    assert book.price("chat", Usage(tool_calls={"web_search": 1, "file_search": 2})) == 7500


def test_video_is_priced_by_the_second():
    book = book_of({"ModelPrice": {"sora-2": 0.3}})
    assert book.price("sora-2", Usage(duration={"seconds": 4})) == 600_000
    with pytest.raises(Refused, match="give a duration"):
        book.price("sora-2", Usage())


def billed_by(expression):
    return {"ModelRatio": {"m": 1, "other": 1}, "billing_mode": {"m": "tiered_expr"}, "billing_expr": {"m": expression}}


NIGHT = '(p * 2 + c * 4) * (hour("Asia/Shanghai") >= 22 || hour("Asia/Shanghai") < 6 ? 0.5 : 1)'
FIXED_IF_SHORT = 'len <= 100 ? tier("short", fixed(0.01)) : tier("long", p * 2)'
FAST = 'p * 2 * (param("service_tier") == "fast" || param("service_tier") == "priority" ? 2 : 1)'
SIZED = 'fixed(0.01) * image_count * (param("size") == "2K" ? 2 : 1) * ("hd" != param("quality") ? 1 : 0.5)'
VIDEO = 'u("resolution") == "1080p" ? tier("hd", u("seconds") * 0.5) : tier("sd", u("seconds") * 0.3)'
HALF_PAST = 'hour("UTC") == 23 && minute("UTC") >= 30 ? p : p * 2'
BY_OUTPUT = "len < 100 && c <= 10 ? p * 2 + c * 2 : len < 100 ? p * 4 + c * 4 : p * 6 + c * 6"


@pytest.mark.parametrize(
    ("expression", "usage", "instant", "quota"),
    [
        (TIERED, Usage(input_tokens=900, cache_read_tokens=100), "", 910),
        (TIERED, Usage(input_tokens=900, cache_read_tokens=101), "", 1820),
        (TIERED, Usage(cache_write_tokens=10, cache_write_1h_tokens=10, audio_input_tokens=10), "", 30),
        (
            "p * 2 + cc * 4 + c * 6 + ao * 8",
            Usage(cache_write_1h_tokens=1, audio_output_tokens=10, reasoning_tokens=100),
            "",
            341,
        ),
        ("p <= 100 ? p * 2 + cr : p * 4 + cr", Usage(input_tokens=100, cache_read_tokens=1000), "", 600),
        ("p <= 100 ? p * 2 + cr : p * 4 + cr", Usage(input_tokens=101, cache_read_tokens=1000), "", 702),
        (BY_OUTPUT, Usage(input_tokens=90, output_tokens=10), "", 100),
        (BY_OUTPUT, Usage(input_tokens=89, output_tokens=11), "", 200),
        (BY_OUTPUT, Usage(input_tokens=100), "", 300),
        ("not (100 >= len) ? p * 4 : p * 2", Usage(input_tokens=101), "", 202),
        ("len != 5 ? p * 4 : p * 2", Usage(input_tokens=5), "", 5),
        ('v1:tier("flat", 1_000 + len * 6 / 3 - -p * 2)', Usage(input_tokens=10), "", 520),
        ("p * 5 + cr * 1.25 + img * 8 + img_cr * 2", Usage(cached_image_tokens=100, cache_read_tokens=8), "", 105),
        ('tier("each", fixed(0.00075))', Usage(calls=1), "", 375),
        (FIXED_IF_SHORT, Usage(input_tokens=100, output_tokens=9), "", 5000),
        (FIXED_IF_SHORT, Usage(input_tokens=101), "", 101),
        (FAST, Usage(input_tokens=10, service_tier="SERVICE_TIER_PRIORITY"), "", 20),
        (FAST, Usage(input_tokens=10, service_tier="SERVICE_TIER_FLEX"), "", 10),
        (SIZED, Usage(calls=3), "", 15_000),
        (SIZED, Usage(options={"size": "2K"}), "", 10_000),
        (SIZED, Usage(options={"quality": "hd"}), "", 2500),
        (SIZED, Usage(options={"size": "2K", "quality": "hd"}), "", 5000),
        (VIDEO, Usage(duration={"seconds": 2}, options={"resolution": "1080p"}), "", 500_000),
        (VIDEO, Usage(duration={"seconds": 2}), "", 300_000),
        ("p * max(1, ceil(1.5))", Usage(input_tokens=10), "", 10),
        (HALF_PAST, Usage(input_tokens=100), "2027-01-01T23:29:00Z", 100),
        (HALF_PAST, Usage(input_tokens=100), "2027-01-01T23:59:00Z", 50),
        (NIGHT, Usage(input_tokens=100), "2027-01-01T13:59:00Z", 100),
        (NIGHT, Usage(input_tokens=100), "2027-01-01T14:00:00Z", 50),
        (NIGHT, Usage(input_tokens=100), "2027-01-01T21:59:00Z", 50),
        (NIGHT, Usage(input_tokens=100), "2027-01-01T22:00:00Z", 100),
        ('weekday("UTC") == 0 ? p : p * 2', Usage(input_tokens=100), "2027-01-03T12:00:00Z", 50),
        ('weekday("UTC") == 0 ? p : p * 2', Usage(input_tokens=100), "2027-01-04T12:00:00Z", 100),
    ],
)
def test_expressions(expression, usage, instant, quota):
    at = datetime.fromisoformat(instant) if instant else None
    assert book_of(billed_by(expression)).price("m", usage, at=at) == quota


@pytest.mark.parametrize(
    ("expression", "reason"),
    [
        ('p * (param("user") == "ann" ? 2 : 1)', "request's 'user'"),
        ('p * (has(header("anthropic-beta"), "fast") ? 2 : 1)', "request's headers"),
        ('param("service_tier") == "fast" ? p : param("service_tier") == "priority" ? p * 2 : p * 3', "two prices"),
        ("p * image_count", "count of tokens"),
        ("p * c", "count of tokens"),
        ("p / 3", "finite decimal"),
        ("p - c", "negative"),
        ("max(p, 100)", "max()"),
        ("p * secret", "'secret'"),
        ('__import__("os").system("true")', "'.'"),
        ('month("UTC") < 3 ? p : c', "something other than"),
        ("p > c ? p : c", "other than a number"),
        ("p" + "".join(f" * (len > {n} ? 2 : 1) * (c > {n} ? 2 : 1)" for n in range(20)), "over 64 cases"),
        ("", "does not have"),
    ],
)
def test_an_inexpressible_model_is_left_out_and_not_priced_by_its_ratio(expression, reason):
    draft = read(billed_by(expression)).draft
    assert reason in draft.left_out["m"]
    assert list(draft.models) == ["other"]


@pytest.mark.parametrize(
    ("expression", "words"),
    [
        ("p * 2 +", "expected a value"),
        ("len > 1 ? p", "expected ':'"),
        ("p / 0", "divides by zero"),
        ('hour("Mars/Base") < 1 ? p : c', "unknown time zone"),
        ("(" * 500 + "p" + ")" * 500, "nested over 100"),
        ("p+" * 3000 + "p", "nested over 100"),
        ("(" * 40 + "p" + ("+p" * 50 + ")") * 40, "nested over 100"),
        ("p" + " " * 9000, "over 8,000 characters"),
    ],
    ids=lambda value: value[:20],
)
def test_a_malformed_expression_names_its_model(expression, words):
    with pytest.raises(PriceFileError, match=f"billing_expr: 'm': .*{words}"):
        read(billed_by(expression))


def evaluate(expression, usage):
    """For the preset's own shape: tiers by `len`, each a sum of products."""
    counts = {
        "p": usage.input_tokens,
        "c": usage.output_tokens,
        "cr": usage.cache_read_tokens,
        "cc": usage.cache_write_tokens,
    }
    length = counts["p"] + counts["cr"] + counts["cc"]
    for bound, cost in re.findall(r'(?:len <= (\d+) \? )?tier\("\w+", ([^)]*)\)', expression):
        if not bound or length <= int(bound):
            prices = {name: Fraction(price) for name, price in re.findall(r"(\w+) \* ([\d.]+)", cost)}
            return rounded(sum(count * prices.get(name, prices["p"]) for name, count in counts.items()) / 2)


def test_new_apis_preset_table(shared_prices):
    path = shared_prices / "newapi_ratio_config.json"
    data, book = json.loads(path.read_text(), parse_float=Fraction)["data"], PriceBook.load(path)
    assert len(read_prices(path).draft.models) == len(data["model_ratio"]) == 276
    for model, expression in data["billing_expr"].items():
        for length in (int(bound) + extra for bound in re.findall(r"len <= (\d+)", expression) for extra in (0, 1)):
            usage = Usage(
                input_tokens=length - 3011, cache_read_tokens=2000, cache_write_tokens=1011, output_tokens=777
            )
            assert book.price(model, usage) == evaluate(expression, usage), model
    for model in data["completion_ratio"].keys() - data["billing_expr"].keys():
        ratios = {kind: data[f"{kind}_ratio"].get(model, 1) for kind in ("model", "completion", "cache")}
        if (coded := newapi_code.completion(model)) and coded.locked and "/" not in model:
            ratios["completion"] = Fraction(coded.ratio)
        usage = Usage(input_tokens=12_345, cache_read_tokens=6789, output_tokens=1011)
        assert book.price(model, usage) == token_charge(12_345, 1011, cached=6789, **ratios), model
