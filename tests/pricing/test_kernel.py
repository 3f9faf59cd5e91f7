"""The charge is the exact value of the formula, rounded once."""

import functools
from fractions import Fraction

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from quotad.pricing import Usage, schema
from quotad.pricing.book import Book
from quotad.pricing.decimals import parse_ratio
from quotad.pricing.kinds import TOKEN_KINDS
from quotad.pricing.pricer import Pricer
from quotad.refusals import Refused
from quotad.v1.itemisation_pb2 import Itemisation
from tests.support.books import book_of
from tests.support.oracle import Oracle, token_charge

INT64_MAX = 2**63 - 1
seeded = functools.partial(settings, derandomize=True, deadline=None, database=None)


@pytest.mark.parametrize(
    ("ratios", "usage", "exact", "dollars", "quota"),
    [
        (
            {"ModelRatio": "0.125", "CacheRatio": "1", "CompletionRatio": "8"},
            Usage(input_tokens=62, cache_read_tokens=3072, output_tokens=1193),
            *("1584.75", "0.003170", 1585),
        ),
        (
            {"ModelRatio": "0.125", "CompletionRatio": "8"},
            Usage(input_tokens=827, output_tokens=338),
            *("441.375", "0.000883", 441),
        ),
        (
            {"ModelRatio": "1.25", "CacheRatio": "0.1", "CompletionRatio": "6", "GroupRatio": "0.3"},
            Usage(input_tokens=357_360, cache_read_tokens=30_208, output_tokens=100),
            *("135367.8", "0.270736", 135368),
        ),
        (
            {"ModelRatio": "1", "CompletionRatio": "2"},
            Usage(input_tokens=3, cache_write_tokens=1470, output_tokens=19),
            *("1878.5", "0.003757", 1879),
        ),
        ({"ModelRatio": "1.15"}, Usage(input_tokens=50), "57.5", "0.000115", 58),
        (
            {"ModelRatio": "0.15", "CompletionRatio": "8.333333333333334"},
            Usage(input_tokens=100, output_tokens=2),
            *("17.5000000000000002", "0.000035", 18),
        ),
        ({"ModelPrice": "0.12"}, Usage(calls=3), "180000", "0.360000", 180000),
        (
            {"ModelRatio": "1.25", "CompletionRatio": "4", "AudioRatio": "16", "AudioCompletionRatio": "2"},
            Usage(input_tokens=10, output_tokens=20, audio_input_tokens=30, audio_output_tokens=40),
            *("2312.5", "0.004625", 2313),
        ),
        ({"ModelRatio": "1e-40"}, Usage(input_tokens=1), "0." + "0" * 39 + "1", "0.000000", 1),
        ({"ModelRatio": "1"}, Usage(), "0", "0.000000", 0),
    ],
)
def test_check_values(ratios, usage, exact, dollars, quota):
    sections = (f'"{section}": {{"x": {ratio}}}' for section, ratio in ({"GroupRatio": "1"} | ratios).items())
    book = book_of("{" + ", ".join(sections) + "}")
    itemisation = book.itemise("x", usage, "x")
    assert (itemisation.exact_quota, itemisation.total_dollars, itemisation.quota) == (exact, dollars, quota)
    assert book.price("x", usage, "x") == quota


def decimals(places):
    return st.integers(0, 100 * 10**places).map(lambda digits: parse_ratio(f"{digits}e-{places}"))


ratios = st.one_of(st.sampled_from(["0.5", "1.5", "0.125", "1", "0", "999999999999999"]), decimals(2), decimals(19))
counts = st.one_of(
    st.integers(0, 5000), st.integers(2**32 - 2, 2**32 + 1), st.integers(0, INT64_MAX), st.just(INT64_MAX)
)


def document_of(model, group_ratio="1"):
    models = {"m": model, "other": schema.Model(prices={"input": "0.7", "output": "1.1"})}
    return schema.encode(schema.Table(groups={"default": group_ratio}, tools={"search": "2.5"}, models=models))


def charge_or_overflow(pricer, usage, time_ms=0):
    try:
        return pricer.price(usage.SerializeToString(), time_ms)
    except Refused as refused:
        return refused.reason


def expected(points):
    return points if points <= INT64_MAX else "AMOUNT_OVERFLOW"


@seeded(max_examples=1500)
@given(st.tuples(counts, counts, counts), st.tuples(ratios, ratios, ratios, ratios))
@example((INT64_MAX, 0, 0), ("1", "1", "1", "1"))
@example((INT64_MAX, 0, 1), ("1", "1", "0.5", "1"))
@example((2**32 - 1,) * 3, ("19000", "1", "1", "1"))
def test_token_formula_equals_fractions(tokens, numbers):
    (fresh, cached, output), (model, cache, completion, group) = tokens, numbers
    entry = schema.Model(ratios={"model": model, "cache": cache, "completion": completion})
    pricer = Pricer(Book(document_of(entry, group), 1), "m", "default")
    usage = Usage(input_tokens=fresh, cache_read_tokens=cached, output_tokens=output)
    exact = token_charge(fresh, output, cached=cached, model=model, completion=completion, cache=cache, group=group)
    assert charge_or_overflow(pricer, usage) == expected(exact)


@seeded(max_examples=400)
@given(st.integers(1, 2**40), st.integers(0, 10**12), st.integers(20, 50), st.integers(-1, 1), st.booleans())
def test_a_hair_from_a_half_rounds_the_right_way(count, whole, places, nudge, as_reasoning):
    digits = (2 * whole + 1) * 10**places // (2 * count) + nudge
    ratio = parse_ratio(f"{digits}e-{places}")
    pricer = Pricer(Book(document_of(schema.Model(ratios={"model": ratio})), 1), "m", "default")
    usage = Usage(reasoning_tokens=count) if as_reasoning else Usage(output_tokens=count)
    assert charge_or_overflow(pricer, usage) == token_charge(count, 0, model=Fraction(ratio))


small = st.integers(0, 60)
prices = st.fixed_dictionaries(
    {"input": ratios, "output": ratios}, optional=dict.fromkeys(set(schema.PRICE_KINDS) - {"input", "output"}, ratios)
)
rules = st.builds(
    schema.Rule,
    service_tier=st.sampled_from([None, None, *schema.SERVICE_TIERS]),
    context_above=st.none() | small,
    context_up_to=st.none() | small,
    output_above=st.none() | small,
    output_up_to=st.none() | small,
    uncounted=st.sampled_from([(), (), ("cache_read", "audio_output")]),
    hours=st.sampled_from([(), (), ("22:30-06:00",), ("01:00-04:00", "12:00-24:00")]),
    weekdays=st.sampled_from([(), (), ("sat", "sun")]),
    zone=st.sampled_from(["UTC", "America/New_York"]),
    since=st.sampled_from(["", "", "2027-03-01T00:00:00Z"]),
    dates=st.sampled_from([(), (), ("2027-01-01", "2027-02-05..2027-04-01")]),
    uses=st.sampled_from([(), (), ("reasoning",), ("pixels", "characters")]),
    options=st.sampled_from([{}, {}, {"size": "2k"}, {"size": "2k", "quality": "hd"}]),
    prices=prices,
)
bounds = st.fixed_dictionaries(
    {}, optional={"minimum_charge": ratios, "minimum_seconds": st.just("10.5"), "pixel_step": st.just("16")}
)
models = st.builds(
    schema.Model, prices=prices, bounds=bounds, rules=st.lists(rules, max_size=4).map(tuple)
) | st.builds(
    schema.Model,
    ratios=st.fixed_dictionaries({"model": ratios}, optional=dict.fromkeys(schema.RATIO_KINDS[1:], ratios)),
)
factors = st.sampled_from(["2.333333", "0.5", "1.1", "3", "25e-1", "0." + "3" * 60, "0." + "0" * 20 + "7", "9" * 15])
instants = st.integers(1_798_761_600_000, 1_810_000_000_000)


def usages(count):
    text = {"input_tokens": st.integers(1, 60), "output_tokens": count, "cache_read_tokens": count}
    others = {f"{kind}_tokens": count for kind in TOKEN_KINDS if f"{kind}_tokens" not in text}
    others |= {"calls": small, "service_tier": st.integers(0, 4), "characters": count, "pixels": count}
    extras = {
        "duration": st.fixed_dictionaries({"seconds": small, "nanos": st.integers(0, 10**9 - 1)}),
        "tool_calls": st.fixed_dictionaries({"search": count}),
        "multipliers": st.dictionaries(st.sampled_from("abc"), factors),
        "options": st.sampled_from([{"size": "2K"}, {"size": "2k", "quality": "hd"}, {"size": "4k"}]),
        "other_models": st.just([{"model": "other", "usage": {"input_tokens": 7, "multipliers": {"geo": "1.1"}}}]),
    }
    choices = (st.fixed_dictionaries(text, optional=optional) for optional in ({}, others, others | extras))
    return st.one_of(choices).map(lambda fields: Usage(**fields))


@seeded(max_examples=700)
@given(models, ratios, usages(small | counts), instants)
def test_every_dimension_equals_fractions(model, group_ratio, usage, time_ms):
    document = document_of(model, group_ratio)
    pricer, exact = Pricer(Book(document, 1), "m", "default"), Oracle(document).charge("m", usage, time_ms=time_ms)
    assert charge_or_overflow(pricer, usage, time_ms) == expected(exact)
    if exact <= INT64_MAX:
        assert Itemisation.FromString(pricer.itemise(usage.SerializeToString(), time_ms)).quota == exact


@seeded(max_examples=250)
@given(models, usages(small), instants, st.data())
def test_affordable_output_is_the_longest_affordable_run(model, usage, time_ms, data):
    document, encoded = document_of(model), usage.SerializeToString()
    oracle, costs = Oracle(document), []
    for count in range(usage.output_tokens + 1):
        usage.output_tokens = count
        costs.append(oracle.charge("m", usage, time_ms=time_ms))
    if costs[-1] > INT64_MAX:
        return
    budget = min(data.draw(st.sampled_from(costs)) - data.draw(st.integers(0, 1)), INT64_MAX)
    run = next((count for count, cost in enumerate(costs) if cost > budget), len(costs))
    found = Pricer(Book(document, 1), "m", "default").affordable_output(encoded, time_ms, budget)
    assert found == ((run - 1, max(costs[:run])) if run else None)


def test_affordable_output_stops_before_a_dear_tier_though_a_later_one_is_cheap():
    dear = schema.Rule(output_above=100, output_up_to=200, prices={"input": "0", "output": "2000"})
    pricer = Pricer(
        Book(document_of(schema.Model(prices={"input": "0", "output": "2"}, rules=(dear,))), 1), "m", "default"
    )
    usage = Usage(output_tokens=INT64_MAX).SerializeToString()
    assert pricer.affordable_output(usage, 0, 5000) == (100, 100)
    assert pricer.affordable_output(usage, 0, 200_000) == (200_000, 200_000)
    assert pricer.affordable_output(usage, 0, INT64_MAX - 1) == (INT64_MAX - 1, INT64_MAX - 1)
