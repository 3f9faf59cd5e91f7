"""The last few minutes of the counters, for the console's overview."""

import asyncio
import itertools
import time
from collections import deque
from typing import NamedTuple

from quotad.counters import BUCKET_ENDS_NS, Counts, read_counts

SAMPLE_INTERVAL_S = 5
SAMPLES = 61
PERCENTILES = (50, 99)


class _Sample(NamedTuple):
    at_s: float
    counts: Counts


class Activity:
    def __init__(self) -> None:
        self._samples: deque[_Sample] = deque(maxlen=SAMPLES)
        self._take_sample()

    def close(self) -> None:
        self._timer.cancel()

    def summary(self) -> dict[str, object]:
        first, now = self._samples[0], _Sample(time.monotonic(), read_counts())
        calls = [new - old for new, old in zip(now.counts.calls, first.counts.calls, strict=True)]
        refusals = {reason: count - first.counts.refusals[reason] for reason, count in now.counts.refusals.items()}
        return {
            "seconds": round(now.at_s - first.at_s),
            "step_seconds": SAMPLE_INTERVAL_S,
            "rate": _rate(first, now),
            "rates": [_rate(*pair) for pair in itertools.pairwise(self._samples)],
            "latencies": {percent: _percentile(calls, percent) for percent in PERCENTILES},
            "refusals": sorted(((count, reason) for reason, count in refusals.items() if count), reverse=True),
        }

    def _take_sample(self) -> None:
        self._samples.append(_Sample(time.monotonic(), read_counts()))
        self._timer = asyncio.get_running_loop().call_later(SAMPLE_INTERVAL_S, self._take_sample)


def _rate(old: _Sample, new: _Sample) -> float:
    return (_answered(new.counts) - _answered(old.counts)) / (new.at_s - old.at_s)


def _answered(counts: Counts) -> int:
    return sum(counts.operations.values()) + sum(counts.refusals.values())


def _percentile(calls: list[int], percent: int) -> dict[str, object] | None:
    """A bound, since only the bucket is known."""
    if not any(calls):
        return None
    for end_ns, within in zip(BUCKET_ENDS_NS, itertools.accumulate(calls), strict=False):
        if 100 * within >= percent * sum(calls):
            return {"ms": end_ns / 1e6, "beyond": False}
    return {"ms": BUCKET_ENDS_NS[-1] / 1e6, "beyond": True}
