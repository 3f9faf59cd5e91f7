"""Responses and what their providers charge for them, worked out from each provider's published rule."""

import json
from datetime import datetime

import pytest

from quotad.importers.prices.files import parse_prices
from quotad.pricing import PriceBook, ProviderUsage, Usage
from quotad.refusals import Refused

DEFAULTS = PriceBook.default()
WEDNESDAY = "2027-01-06T02:00:00Z"
CHAT = {"prompt_tokens": 100_000, "completion_tokens": 10_000}
COUNTS = {"input_tokens": 100_000, "output_tokens": 10_000}
GEMINI = {"promptTokenCount": 100_000, "candidatesTokenCount": 10_000}
SEARCHED = {"groundingMetadata": {"webSearchQueries": ["a", "b"]}}
WITH_RESULTS = {"promptTokenCount": 100, "candidatesTokenCount": 100, "toolUsePromptTokenCount": 10_000}
IMAGE_TOOL = {
    "tools": [{"type": "image_generation", "model": "gpt-image-2"}],
    "usage": {"input_tokens": 1820, "output_tokens": 210},
    "tool_usage": {"image_gen": {"output_tokens": 7024, "output_tokens_details": {"image_tokens": 7024}}},
}
PAINTED = {"output": [{"type": "image_generation_call"}]}


def events(start, delta, **ending):
    return [
        {"type": "message_start", "message": {"usage": start}},
        {"type": "message_delta", "delta": ending, "usage": delta},
    ]


def refusal(category, output_tokens=0):
    usage = {"input_tokens": 100_000, "output_tokens": output_tokens}
    return {"stop_reason": "refusal", "stop_details": {"category": category}, "usage": usage}


def dollars(book, model, format_name, document, at=WEDNESDAY):
    reported = ProviderUsage(format=f"USAGE_FORMAT_{format_name}", json=json.dumps(document))
    return book.price(model, reported, at=datetime.fromisoformat(at)) / 500_000


def book_of(prices):
    text = prices if isinstance(prices, str) else json.dumps(prices)
    return PriceBook.from_document(parse_prices(text.encode()).document)


@pytest.mark.parametrize("model", ["deepseek-v4-pro", "deepseek-v4-flash", "deepseek-flash"])
@pytest.mark.parametrize(
    ("at", "factor"),
    [
        (WEDNESDAY, 2),
        ("2027-01-08T09:59:00Z", 2),
        ("2027-01-06T05:00:00Z", 1),
        ("2027-01-02T02:00:00Z", 1),  # A Saturday
        ("2027-01-01T02:00:00Z", 1),  # Holidays
        ("2027-02-12T07:00:00Z", 1),
    ],
)
def test_deepseeks_peak_is_on_working_days(model, at, factor):
    quiet = dollars(DEFAULTS, model, "OPENAI_CHAT", CHAT, "2027-01-06T12:00:00Z")
    assert dollars(DEFAULTS, model, "OPENAI_CHAT", CHAT, at) == factor * quiet
    assert model != "deepseek-v4-pro" or quiet == 0.0858


@pytest.mark.parametrize(
    ("model", "format_name", "document", "expected"),
    [
        ("gpt-6-astra", "OPENAI_RESPONSES", {"service_tier": "ultrafast", "usage": COUNTS}, 9),
        ("gemini-3.1-pro-preview", "GEMINI", GEMINI | {"serviceTier": "priority"}, 0.576),
        ("gemini-3.1-pro-preview", "GEMINI", GEMINI | {"trafficType": "ON_DEMAND_FLEX"}, 0.16),
        ("gpt-4o-search-preview", "OPENAI_CHAT", {"prompt_tokens": 100, "completion_tokens": 100}, 0.02625),
        ("gpt-4o-mini-search-preview", "OPENAI_CHAT", {"prompt_tokens": 0, "completion_tokens": 100}, 0.02506),
        (
            "gpt-6.1-sol",
            "OPENAI_RESPONSES",
            {
                "input_tokens": 100_000,
                "input_tokens_details": {
                    "cache_write_tokens": 100_000,
                    "cache_write_tokens_details": {"ttl_12h_tokens": 100_000},
                },
            },
            0.5,
        ),
        (
            "claude-haiku-4-5",
            "ANTHROPIC",
            events(
                {"input_tokens": 1200, "cache_read_input_tokens": 30_000, "output_tokens": 1},
                {"input_tokens": 0, "cache_read_input_tokens": 0, "output_tokens": 300},
            ),
            0.0057,
        ),
        (
            "kimi-k2.6",
            "OPENAI_CHAT",
            {"choices": [{"usage": {"prompt_tokens": 20_000, "completion_tokens": 500, "cached_tokens": 16_000}}]},
            0.00836,
        ),
        ("gpt-5.5", "OPENAI_RESPONSES", IMAGE_TOOL, 0.22612),
        ("gpt-5.5", "OPENAI_RESPONSES", IMAGE_TOOL | PAINTED, 0.22612),
        (
            "gpt-5.5",
            "OPENAI_RESPONSES",
            IMAGE_TOOL | PAINTED | {"tools": [{"type": "image_generation", "model": "new"}]},
            0.1654,
        ),
        ("gpt-4o", "OPENAI_CHAT", {"prompt_eval_count": 1026, "eval_count": 16, "eval_duration": 9}, 0.002726),
        ("gpt-4o", "COHERE", {"meta": {"billed_units": None, "tokens": {"input_tokens": 20_000}}}, 0.05),
        ("gemini-3.1-pro-preview", "GEMINI", {"candidates": [SEARCHED], "usageMetadata": WITH_RESULTS}, 0.0294),
        (
            "gemini-3.1-pro-preview",
            "GEMINI",
            {"candidates": [SEARCHED | {"urlContextMetadata": {}}], "usageMetadata": WITH_RESULTS},
            0.0494,
        ),
        ("claude-opus-5-5", "ANTHROPIC", COUNTS | {"service_tier": "priority", "speed": "standard"}, 0.6),
        ("claude-opus-5-5", "ANTHROPIC", COUNTS | {"speed": "fast"}, 1.2),
        ("claude-opus-5-5", "ANTHROPIC", {"result": {"type": "succeeded", "message": {"usage": COUNTS}}}, 0.3),
        ("claude-opus-5-5", "ANTHROPIC", refusal("cyber"), 0),
        ("claude-opus-5-5", "ANTHROPIC", refusal("bio"), 0.4),
        ("claude-opus-5-5", "ANTHROPIC", refusal("cyber", output_tokens=10_000), 0.6),
        (
            "claude-opus-5-5",
            "ANTHROPIC",
            events({"input_tokens": 9, "output_tokens": 1}, {"output_tokens": 0}, stop_reason="refusal"),
            0,
        ),
        (
            "grok-4.7",
            "OPENAI_RESPONSES",
            {
                "input_tokens": 0,
                "server_side_tool_usage_details": {"x_search_calls": 2, "x_posts_fetched": 100, "x_users_fetched": 10},
            },
            0.6,
        ),
        ("gpt-4o-mini-tts", "OPENAI_SPEECH", {"usage": {"input_tokens": 1000, "output_tokens": 1000}}, 0.0126),
    ],
)
def test_the_default_book(model, format_name, document, expected):
    assert dollars(DEFAULTS, model, format_name, document) == expected


def test_alibabas_thinking_mode_and_explicit_cache():
    row = {
        "litellm_provider": "dashscope",
        "input_cost_per_token": 4e-07,
        "cache_read_input_token_cost": 8e-08,
        "explicit_cache_read_input_token_cost": 4e-08,
        "output_cost_per_token": 1.2e-06,
        "output_cost_per_reasoning_token": 4e-06,
    }
    book = book_of({"m": row})

    def cost(prompt, completion, reasoning=0, **details):
        usage = {"prompt_tokens": prompt, "completion_tokens": completion, "prompt_tokens_details": details}
        return dollars(book, "m", "OPENAI_CHAT", usage | {"reasoning_tokens": reasoning})

    assert (cost(1000, 3000), cost(1000, 3000, 1000)) == (0.004, 0.0124)
    assert cost(50_000, 100, cached_tokens=48_000) == 0.00476
    assert cost(50_000, 100, cached_tokens=48_000, cache_type="ephemeral") == 0.00284
    assert cost(50_000, 100, 1, cached_tokens=48_000, cache_type="ephemeral") == 0.00312


@pytest.mark.parametrize(("size", "expected"), [("low", 0.00515), ("high", 0.01215), (None, 0.00515)])
def test_perplexitys_fee_for_each_request(size, expected):
    fees = {"search_context_size_low": 0.005, "search_context_size_high": 0.012}
    row = {"input_cost_per_token": 1e-06, "output_cost_per_token": 1e-06, "search_context_cost_per_query": fees}
    usage = {"prompt_tokens": 20, "completion_tokens": 130, "search_context_size": size}
    assert dollars(book_of({"perplexity/sonar": row}), "perplexity/sonar", "OPENAI_CHAT", usage) == expected


@pytest.mark.parametrize(("seconds", "expected"), [(3, 0.0003), (12.5, 0.000376)])
def test_groq_bills_ten_seconds_at_least(seconds, expected):
    book = book_of({"m": {"litellm_provider": "groq", "mode": "audio_transcription", "input_cost_per_second": 3e-05}})
    assert dollars(book, "m", "OPENAI_TRANSCRIPTION", {"duration": seconds}) == expected


def test_images_and_videos_by_their_size():
    video = {"output_cost_per_second": 0.2, "output_cost_per_second_720p": 0.1, "output_cost_per_second_4k": 0.5}
    image = {"mode": "image_generation", "output_cost_per_image": 0.04, "output_cost_per_pixel": 0.04 / 2**20}
    book = book_of({name: row | {"litellm_provider": "fal_ai"} for name, row in {"v": video, "i": image}.items()})
    for resolution, points, guessed in (("720p", 500_000, False), ("4K", 2_500_000, False), ("8k", 1_000_000, True)):
        usage = Usage(duration={"seconds": 10}, options={"resolution": resolution})
        assert (book.price("v", usage), book.falls_back("v", usage)) == (points, guessed)
    assert dollars(book, "i", "OPENAI_IMAGES", {"data": [{}, {}]}) == 0.08
    assert dollars(book, "i", "OPENAI_IMAGES", {"data": [{}, {}], "size": "1025x1024"}) == 0.16


def test_characters_and_input_tokens_stand_in_for_each_other():
    for model, own, other, points in (
        ("tts-1", "characters", "input_tokens", 7500),
        ("gpt-4o", "input_tokens", "characters", 1250),
    ):
        for field in (own, other):
            usage = Usage(**{field: 1000})
            assert (DEFAULTS.price(model, usage), DEFAULTS.falls_back(model, usage)) == (points, field == other)


def test_the_terms_in_quotads_own_form():
    from quotad.importers.prices import own_form
    from quotad.pricing.schema import decode_table

    text = """
    [models.m]
    per_megapixel = 0.01
    minimum_charge = 0.02
    [[models.m.rules]]
    options = { quality = "HD" }
    dates = [2027-01-06, "2027-03-01..2027-03-02"]
    per_megapixel = 0.1
    """
    book, at, document = book_of(text), datetime.fromisoformat(WEDNESDAY), parse_prices(text.encode()).document
    itemisation = book.itemise("m", Usage(pixels=500_000), at=at)
    assert [(line.kind, line.dollars) for line in itemisation.lines] == [
        ("per_megapixel", "0.005000"),
        ("minimum", "0.015000"),
    ]
    assert book.price("m", Usage(pixels=10**6, options={"quality": "hd"}), at=at) == 50_000
    with pytest.raises(Refused, match="give pixels"):
        book.price("m", Usage(calls=1))
    assert b'"format":2' in document
    for write in (own_form.write, own_form.write_json):
        assert parse_prices(write(decode_table(document)).encode()).document == document
    with pytest.raises(Refused, match="terms that format 1 lacks"):
        PriceBook.from_document(document.replace(b'"format":2', b'"format":1'))
