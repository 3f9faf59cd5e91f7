import random

import pytest

from quotad.bench.latency import Histogram


@pytest.mark.parametrize("bits", [4, 9, 10, 20, 40, 63])
def test_percentiles_are_never_low_and_within_the_stated_error(bits):
    chance = random.Random(bits)
    latencies = sorted(chance.getrandbits(chance.randint(1, bits)) for _ in range(2000))
    histogram = Histogram()
    for latency in latencies:
        histogram.record(latency)
    for per_mille in (1, 500, 990, 999):
        exact = latencies[2 * per_mille - 1]
        assert exact <= histogram.percentile_ns(per_mille) <= exact + exact // 256
    assert histogram.percentile_ns(1000) == latencies[-1]


def test_no_calls_have_no_latency():
    assert Histogram().percentile_ns(990) == 0
