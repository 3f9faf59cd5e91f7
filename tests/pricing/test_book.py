"""Finding a model's price, and refusing what has none."""

import fnmatch
import gc
import subprocess
import sys
import weakref
from datetime import datetime

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from quotad.pricing import PriceBook, ProviderUsage, Usage, check_document
from quotad.pricing.book import Book, Tariff
from quotad.pricing.defaults import default_document, default_prices
from quotad.pricing.kinds import TOKEN_KINDS
from quotad.pricing.patterns import first_match
from quotad.pricing.pricer import Pricer
from quotad.refusals import Refused
from tests.support.books import book_of, read

PRICES = """
groups = { vip = 0.5, gift = 0 }
group_for_group.gold.vip = 0.25
tools = { search = 10, "search:chat-*" = 20 }
[models]
chat = { input = 2, output = 8, tools.lookup = 4 }
chat-latest.alias = "chat"
"chat-*" = { input = 4, output = 8 }
"chat-mini-*" = { input = 6, output = 8 }
embed.input = 2
free = { model_ratio = 0 }
image.per_call = 0.04
video.per_second = 0.1
[models.timed]
input = 2
rules = [{ hours = "22:00-06:00", zone = "America/New_York", input = 1 }]
"""
BOOK = book_of(PRICES)
THOUSAND = Usage(input_tokens=1000)


@pytest.mark.parametrize(
    ("model", "quota", "priced_as"),
    [
        ("chat", 1000, ""),
        ("chat-latest", 1000, "chat"),
        ("chat-2", 2000, "chat-*"),
        ("chat-mini-2", 3000, "chat-mini-*"),
    ],
)
def test_a_name_wins_and_then_the_longest_pattern(model, quota, priced_as):
    itemisation = BOOK.itemise(model, THOUSAND)
    assert (itemisation.quota, itemisation.priced_as) == (quota, priced_as)


@settings(derandomize=True, database=None, max_examples=500)
@given(st.text("ab*é", min_size=1, max_size=7), st.text("ab*é", max_size=9))
def test_patterns_match_as_fnmatch_does(pattern, name):
    assert (first_match([pattern.encode()], name) == pattern) == fnmatch.fnmatchcase(name, pattern)


def test_a_pattern_of_many_stars_fails_without_backtracking():
    assert first_match([b"*a" * 120 + b"b"], "a" * 256) is None


def test_group_ratios_and_what_replaces_them():
    assert BOOK.price("chat", THOUSAND, "vip") == 500
    assert BOOK.price("chat", THOUSAND, "vip", account_group="gold") == 250
    assert BOOK.price("chat", THOUSAND, "default", account_group="gold") == 1000
    negotiated = Pricer(Book(read(PRICES).document, 1), "chat", "vip", "0.10")
    assert (negotiated.price(THOUSAND.SerializeToString(), 0), negotiated.tariff.ratio) == (100, b"0.10")


@pytest.mark.parametrize(
    ("model", "group", "paid"), [("chat", "vip", True), ("chat", "gift", False), ("free", "vip", False)]
)
def test_paid(model, group, paid):
    assert Pricer(Book(read(PRICES).document, 1), model, group).tariff.paid is paid


def test_multipliers_leave_tool_fees_and_other_models_alone():
    usage = Usage(input_tokens=1000, multipliers={"size": "1.5"}, tool_calls={"search": 2, "lookup": 1, "unused": 0})
    usage.other_models.add(model="chat-2", usage=Usage(output_tokens=10, tool_calls={"search": 1}))
    itemisation = BOOK.itemise("chat", usage, "vip")
    assert [(line.kind, line.name, line.model, line.dollars) for line in itemisation.lines] == [
        ("input", "", "", "0.002000"),
        ("output", "", "", "0.000000"),
        ("multiplier", "size", "", "0.003000"),
        ("tool", "lookup", "", "0.004000"),
        ("tool", "search", "", "0.020000"),
        ("input", "", "chat-2", "0.000000"),
        ("output", "", "chat-2", "0.000080"),
        ("tool", "search", "chat-2", "0.020000"),
    ]
    assert itemisation.quota == BOOK.price("chat", usage, "vip") == 11770


def test_fixed_prices_cover_tokens():
    assert BOOK.price("image", Usage(input_tokens=50, image_output_tokens=4000)) == 20_000
    assert (
        BOOK.price("video", Usage(input_tokens=50, calls=2, duration={"seconds": 4, "nanos": 500_000_000})) == 450_000
    )


@pytest.mark.parametrize(
    ("instant", "quota"),
    [
        ("2027-01-15T02:59:59Z", 1000),
        ("2027-01-15T03:00:00Z", 500),
        ("2027-01-15T10:59:59Z", 500),
        ("2027-01-15T11:00:00Z", 1000),
        ("2027-07-15T02:00:00Z", 500),
    ],
)
def test_hours_follow_the_zone(instant, quota):
    assert BOOK.price("timed", THOUSAND, at=datetime.fromisoformat(instant)) == quota


def nested(model, **fields):
    return Usage(other_models=[{"model": model, "usage": Usage(**fields)}])


@pytest.mark.parametrize(
    ("model", "usage", "reason", "words"),
    [
        *(("chat", Usage(**{f"{k}_tokens": -1}), "INVALID_USAGE", f'"{k}_tokens" is negative') for k in TOKEN_KINDS),
        ("image", Usage(calls=-1), "INVALID_USAGE", "calls"),
        ("image", Usage(calls=2**62), "AMOUNT_OVERFLOW", "overflows"),
        ("video", Usage(duration={"seconds": -1}), "INVALID_USAGE", "duration"),
        ("chat", Usage(input_tokens=1, service_tier=9), "INVALID_USAGE", "service_tier"),
        ("chat", Usage(tool_calls={"search": -1}), "INVALID_USAGE", "search"),
        ("chat", Usage(tool_calls={"x" * 257: 1}), "INVALID_USAGE", "256 bytes"),
        ("chat", Usage(tool_calls={str(n): 1 for n in range(33)}), "INVALID_USAGE", "32 entries"),
        *(
            ("chat", Usage(multipliers={"size": bad}), "INVALID_USAGE", "size")
            for bad in ("", "0", "-1", "NaN", "1e999", "٣")
        ),
        ("chat", Usage(multipliers={str(n): "1" for n in range(9)}), "INVALID_USAGE", "8 entries"),
        ("chat", nested("chat", input_tokens=-1), "INVALID_USAGE", "negative"),
        ("chat", nested("chat", other_models=nested("chat").other_models), "INVALID_USAGE", "of its own"),
        ("chat", nested("nobody", input_tokens=1), "UNKNOWN_MODEL", "nobody"),
        ("chat", nested("embed", output_tokens=1), "UNPRICED_USAGE", "embed"),
        ("embed", Usage(input_tokens=1, reasoning_tokens=1), "UNPRICED_USAGE", "reasoning_tokens"),
        ("embed", Usage(input_tokens=1, output_tokens=1), "UNPRICED_USAGE", "output_tokens"),
        ("chat", Usage(tool_calls={"teleport": 1}), "UNPRICED_USAGE", "teleport"),
        ("chat", Usage(duration={"seconds": 60}), "UNPRICED_USAGE", "priced by tokens"),
        ("chat", Usage(calls=3), "UNPRICED_USAGE", "priced by tokens"),
        ("video", THOUSAND, "UNPRICED_USAGE", "give a duration"),
        ("Chat", THOUSAND, "UNKNOWN_MODEL", "Chat"),
        ("chat-" + "x" * 300, THOUSAND, "UNKNOWN_MODEL", "chat-x"),
    ],
)
def test_refusals_name_the_cause(model, usage, reason, words):
    for _ in range(2):
        with pytest.raises(Refused, match=words) as refusal:
            BOOK.price(model, usage)
        assert refusal.value.reason == reason


def test_an_unknown_group_is_refused():
    with pytest.raises(Refused, match='unknown group "nobody"'):
        BOOK.price("chat", THOUSAND, "nobody")


def test_a_providers_usage_object_is_priced():
    usage = ProviderUsage(format="USAGE_FORMAT_OPENAI_CHAT", json='{"prompt_tokens": 100, "completion_tokens": 10}')
    assert BOOK.price("chat", usage) == 140


def test_tariffs_are_cached_within_a_bound_and_keep_their_book():
    book = Book(read(PRICES).document, 7)
    kept = Pricer(book, "chat", "vip").tariff
    assert Pricer(book, "chat", "vip").tariff is kept
    for number in range(20_000):
        assert Pricer(book, f"chat-{number}", "vip").tariff.model == f"chat-{number}".encode()
    assert sum(isinstance(item, Tariff) and item.book is book for item in gc.get_objects()) <= 2**14 + 1
    reference = weakref.ref(book)
    del book
    gc.collect()
    assert reference().version == 7
    del kept
    gc.collect()
    assert reference() is None


GOOD = b'{"format":1,"group_for_group":{},"groups":{"default":"1"},"models":{"m":{"prices":{"input":"2"}}},"tools":{}}'


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        (b'"2"', b'"-2"', "model 'm': prices: 'input': -2 is negative"),
        (b'"2"', b'"2.0"', "canonical"),
        (b'"2"', b"2", "model 'm': Expected `str`"),
        (b'"input"', b'"inptu"', "inptu"),
        (b'"default"', b'"other"', "no group 'default'"),
        (b'"1"', b'"NaN"', "groups: 'default'"),
        (b'"format":1', b'"format":3', "format 3"),
        (b'{"prices":{"input":"2"}}', b'{"alias":"m"}', "itself an alias"),
        (b'{"prices":{"input":"2"}}', b'{"alias":"gone"}', "not in the book"),
        (b'{"prices":{"input":"2"}}', b"[" * 100_000 + b"]" * 100_000, "recursion"),
        (b'"m"', b'"\\u001b[2J"', "printable"),
        (b',"tools"', b', "tools"', "canonical"),
        (GOOD, b"", "truncated"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_an_invalid_document_is_refused(old, new, words):
    list(check_document(GOOD))
    with pytest.raises(Refused, match=words) as refusal:
        list(check_document(GOOD.replace(old, new)))
    assert refusal.value.reason == "INVALID_FIELD"


def test_default_prices():
    prices, book = default_prices(), PriceBook.from_document(default_document())
    assert sum(not model.alias for model in prices.models.values()) >= 100
    assert "genai-prices" in prices.credit and datetime.fromisoformat(prices.date)
    usage = Usage(input_tokens=1000, output_tokens=1000)
    assert [book.price("gpt-4o", usage, group) for group in ("default", "discount", "relay", "trial")] == [
        6250,
        5000,
        1875,
        625,
    ]
    assert book.price("grok-4", Usage(tool_calls={"web_search": 1, "x_search": 1})) == 5000
    assert book.itemise("claude-sonnet-4-5-20250929", Usage(input_tokens=200_001)).rule == "context above 200000"


def test_importing_the_book_loads_no_importer():
    code = "import sys, quotad.pricing.book; print([m for m in sys.modules if 'importers' in m or 'genai' in m])"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout == "[]\n"
