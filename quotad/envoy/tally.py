"""Counts what became of each request, for the log and for Prometheus."""

import logging
from collections import Counter
from collections.abc import Iterator

from prometheus_client.core import CounterMetricFamily
from prometheus_client.registry import Collector

log = logging.getLogger(__name__)


class Tally(Collector):
    """An outcome is billed, estimated, free, refused or unbilled."""

    def __init__(self) -> None:
        self._counts: Counter[tuple[str, str]] = Counter()
        self._logged: Counter[tuple[str, str]] = Counter()

    def count(self, outcome: str, reason: str = "") -> None:
        self._counts[outcome, reason] += 1

    def collect(self) -> Iterator[CounterMetricFamily]:
        family = CounterMetricFamily("quotad_envoy_requests", "Requests that ended.", labels=["outcome", "reason"])
        for labels, count in self._counts.copy().items():
            family.add_metric(labels, count)
        yield family

    def log_unbilled(self) -> None:
        recent, self._logged = self._counts - self._logged, self._counts.copy()
        if causes := [f"{count} {reason}" for (outcome, reason), count in recent.items() if outcome == "unbilled"]:
            log.warning("requests passed unbilled: %s", ", ".join(sorted(causes)))
