"""Public reports of wrong charges, each priced from an object in the shape that its provider sends."""

import json
from decimal import Decimal
from pathlib import Path

import pytest

from quotad.constants import QUOTA_PER_DOLLAR
from quotad.pricing import checks
from quotad.pricing.book import Book
from quotad.pricing.pricer import Pricer
from quotad.pricing.providers.reader import read_usage
from quotad.pricing.schema import Model, Rule, Table
from quotad.v1 import provider_usage_pb2 as formats
from quotad.v1.itemisation_pb2 import Itemisation

REPORTS = Path(__file__).parents[2].parent / "shared/data/usage/misbilling_cases.json"


def model(rule=None, **prices):
    return Model(prices=prices, rules=(rule,) if rule else ())


def anthropic(input_tokens=0, output_tokens=0, reads=0, writes=0, **fields):
    counts = {"cache_read_input_tokens": reads, "cache_creation_input_tokens": writes}
    usage = {"input_tokens": input_tokens, "output_tokens": output_tokens, **counts, **fields}
    return formats.USAGE_FORMAT_ANTHROPIC, {"type": "message", "content": [], "usage": usage}


def gemini(prompt, candidates, **fields):
    usage = {"promptTokenCount": prompt, "candidatesTokenCount": candidates, **fields}
    return formats.USAGE_FORMAT_GEMINI, {"candidates": [], "usageMetadata": usage}


# By the end of the report's address: what the provider sent, and the model's prices.
CASES = {
    "litellm/issues/9812": (anthropic(3, 550, writes=12304), model(input="3", cache_write="3.75", output="15")),
    "new-api/issues/5003": (anthropic(56322, 87, reads=72960), model(input="1", cache_read="0.1", output="5")),
    "new-api/issues/5756": (
        anthropic(24951, 854, reads=64126, writes=2805),
        model(input="1.75", cache_read="0.175", cache_write="2.1875", output="8.75"),
    ),
    "langfuse/issues/12531": (
        gemini(324, 1364, thoughtsTokenCount=495, totalTokenCount=2183),
        model(input="2", output="12"),
    ),
    "oh-my-pi/issues/6876": (
        anthropic(writes=344139, cache_creation={"ephemeral_5m_input_tokens": 0, "ephemeral_1h_input_tokens": 344139}),
        model(input="5", cache_write="6.25", output="25"),
    ),
    # The report covers only the writes, so the reads that take the context past 200,000 are free here.
    "helicone/issues/5766": (
        anthropic(reads=200_000, writes=5000),
        model(
            Rule(context_above=200_000, prices={"input": "6", "cache_read": "0", "cache_write": "7.5"}),
            input="3",
            cache_write="3.75",
        ),
    ),
    "litellm/issues/37046": (
        (
            formats.USAGE_FORMAT_OPENAI_CHAT,
            {"service_tier": "priority", "usage": {"prompt_tokens": 9, "completion_tokens": 1, "total_tokens": 10}},
        ),
        model(Rule(service_tier="priority", prices={"input": "4.25", "output": "17"}), input="2.5", output="10"),
    ),
    "litellm/pull/37724": (
        gemini(7, 5, thoughtsTokenCount=200, totalTokenCount=212, trafficType="ON_DEMAND_FLEX"),
        model(Rule(service_tier="flex", prices={"input": "0.75", "output": "4.5"}), input="1.5", output="9"),
    ),
}


@pytest.fixture(scope="module")
def right_dollars():
    if not REPORTS.exists():
        pytest.skip(f"{REPORTS} is absent")
    totals = {
        case["url"].split("/", 4)[4]: Decimal(case["right_recomputed"]) for case in json.loads(REPORTS.read_text())
    }
    assert totals.keys() == CASES.keys()
    return totals


@pytest.mark.parametrize("report", CASES)
def test_the_total_is_right(report, right_dollars):
    (usage_format, response), prices = CASES[report]
    book = Book(checks.encode_checked(Table(groups={"default": "1"}, models={"m": prices})), 1)
    usage, clamped = read_usage(usage_format, json.dumps(response))
    itemisation = Itemisation.FromString(Pricer(book, "m", "default").itemise(usage.SerializeToString(), 0))
    assert Decimal(itemisation.exact_quota) == right_dollars[report] * QUOTA_PER_DOLLAR
    assert not clamped
