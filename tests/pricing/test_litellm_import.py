import gzip
import json
from datetime import datetime
from fractions import Fraction

import pytest

from quotad.importers.prices.files import PriceFileError, read_prices
from quotad.pricing import PriceBook, Usage
from tests.support.books import book_of, read
from tests.support.oracle import rounded

CHAT = {"litellm_provider": "openai", "mode": "chat", "input_cost_per_token": 2e-06, "output_cost_per_token": 8e-06}
LONG = CHAT | {
    "cache_creation_input_token_cost": 4e-06,
    "cache_creation_input_token_cost_above_1k_tokens": 8e-06,
    "input_cost_per_token_above_1k_tokens": 4e-06,
    "input_cost_per_token_priority": 6e-06,
    "input_cost_per_token_above_1k_tokens_priority": 1e-05,
    "input_cost_per_token_batches": 1e-06,
    "input_dbu_cost_per_token": 0.5,
}
RANGES = {
    "tiered_pricing": [
        {"range": [0, 1000], "input_cost_per_token": 2e-06},
        {"range": [1000, 2000], "input_cost_per_token": 4e-06},
    ]
}
WEEKEND = {"input_cost_per_token": 1e-06, "weekday_timezone": "Asia/Shanghai"}
WEEKEND |= {
    "windows": [{"hours_utc": "00:00-00:00", "weekdays": [6, 7]}, {"hours_utc": ["10:00-00:00"], "weekdays": [1]}]
}
LATER = CHAT | {"scheduled_pricing": [{"effective_at": "2027-02-01T08:00:00Z", "input_cost_per_token": 4e-06}]}
THOUSAND = Usage(input_tokens=1000)


@pytest.mark.parametrize(
    ("row", "usage", "instant", "quota"),
    [
        (CHAT | {"input_cost_per_token": 0}, Usage(input_tokens=10, output_tokens=10), "", 40),
        (LONG, THOUSAND, "", 1000),
        (LONG, Usage(input_tokens=1, cache_write_tokens=1000), "", 4002),
        (LONG | {"litellm_provider": "xai"}, THOUSAND, "", 2000),
        (LONG, Usage(input_tokens=1000, output_tokens=1, service_tier="SERVICE_TIER_PRIORITY"), "", 3004),
        (LONG, Usage(input_tokens=1001, service_tier="SERVICE_TIER_PRIORITY"), "", 5005),
        (LONG, Usage(input_tokens=1000, service_tier="SERVICE_TIER_BATCH"), "", 500),
        (LONG, Usage(input_tokens=1000, service_tier="SERVICE_TIER_FLEX"), "", 1000),
        (CHAT | {"provider_specific_entry": {"fast": 6}}, Usage(input_tokens=10, service_tier=1), "", 60),
        (RANGES, THOUSAND, "", 1000),
        (RANGES, Usage(input_tokens=3000), "", 6000),
        (CHAT | {"off_peak_pricing": WEEKEND}, THOUSAND, "2027-01-01T15:59:00Z", 1000),
        (CHAT | {"off_peak_pricing": WEEKEND}, THOUSAND, "2027-01-01T16:00:00Z", 500),
        (CHAT | {"off_peak_pricing": WEEKEND}, THOUSAND, "2027-01-04T09:59:00Z", 1000),
        (CHAT | {"off_peak_pricing": WEEKEND}, THOUSAND, "2027-01-04T10:00:00Z", 500),
        (LATER, THOUSAND, "2027-02-01T07:59:59Z", 1000),
        (LATER, THOUSAND, "2027-02-01T08:00:00Z", 2000),
        ({"mode": "image_generation", "output_cost_per_image": 0.04}, Usage(calls=2), "", 40_000),
        (
            CHAT | {"output_cost_per_image": 0.039, "output_cost_per_image_token": 3e-05},
            Usage(image_output_tokens=10),
            "",
            150,
        ),
        ({"mode": "audio_transcription", "input_cost_per_second": 1e-04}, Usage(duration={"seconds": 60}), "", 3000),
        (
            CHAT | {"search_context_cost_per_query": {"search_context_size_medium": 0.03}},
            Usage(tool_calls={"web_search": 1}),
            "",
            15_000,
        ),
    ],
)
def test_rows(row, usage, instant, quota):
    book = book_of({"sample_spec": CHAT | {"mode": "one of"}, "m": row, "latest": {"alias_of": "m"}})
    assert book.price("latest", usage, at=datetime.fromisoformat(instant) if instant else None) == quota


@pytest.mark.parametrize(
    ("row", "reason"),
    [
        (CHAT | {"input_cost_per_video_token": 3e-06}, "video tokens"),
        (CHAT | {"a_cost_never_seen": 1}, "a_cost_never_seen"),
        ({"mode": "chat"}, "no price"),
        ({"alias_of": "gone"}, "alias"),
    ],
)
def test_what_cannot_be_expressed_is_left_out(row, reason):
    draft = read({"m": row, "other": CHAT}).draft
    assert reason in draft.left_out["m"]
    assert list(draft.models) == ["other"]


@pytest.mark.parametrize("price", [-1e-06, "cheap", True, float("inf")])
def test_a_bad_price_names_the_model_and_key(price):
    with pytest.raises(PriceFileError, match="model 'm': output_cost_per_token: "):
        read({"m": CHAT | {"output_cost_per_token": price}})


def test_litellms_table(shared_prices):
    path = shared_prices / "litellm_model_prices.json.gz"
    rows, file = json.loads(gzip.decompress(path.read_bytes()), parse_float=Fraction), read_prices(path)
    assert rows.keys() - file.draft.models.keys() - file.draft.left_out.keys() == {
        "sample_spec",
        "fallback_generalizations",
    }
    book, compared = PriceBook.from_document(file.document), 0
    for name, model in file.draft.models.items():
        row = rows[name]
        timed = row.keys() & {"off_peak_pricing", "scheduled_pricing", "tiered_pricing"}
        if (
            row.get("mode") == "chat"
            and {"input", "output"} <= model.prices.keys()
            and "per_call" not in model.prices
            and not timed
        ):
            dollars = 1234 * row["input_cost_per_token"] + 567 * row["output_cost_per_token"]
            assert book.price(name, Usage(input_tokens=1234, output_tokens=567)) == rounded(dollars * 500_000), name
            compared += 1
    assert compared > 4000
