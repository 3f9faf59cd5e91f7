"""/metrics. No label holds anything that a caller wrote, so the number of series is fixed."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass

from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, PROCESS_COLLECTOR, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily, Metric
from prometheus_client.registry import Collector

from quotad.counters import BUCKET_ENDS_NS, Counts, read_counts, receipts_by_marks
from quotad.monitoring.watched import Gauge, Watched
from quotad.pricing.marks import NAMES
from quotad.store import files

CONTENT_TYPE = CONTENT_TYPE_PLAIN_0_0_4


def exposition(watched: Watched) -> bytes:
    return generate_latest(_Daemon(watched))


@dataclass(frozen=True)
class _Daemon(Collector):
    watched: Watched

    def collect(self) -> Iterator[Metric]:
        yield from _counted(read_counts())
        for gauge in [*_gauges(self.watched), *self.watched.gauges]:
            if (value := gauge.read()) is not None:
                yield GaugeMetricFamily(f"quotad_{gauge.name}", gauge.help, value)
        yield from PROCESS_COLLECTOR.collect()


def _counted(counts: Counts) -> Iterator[Metric]:
    yield _labelled("operations", "Operations that succeeded, alone or in a Batch.", "operation", counts.operations)
    yield _labelled("refusals", "Calls and operations that were refused.", "reason", counts.refusals)
    yield CounterMetricFamily(
        "quotad_unbooked_commits", "Commits whose usage could not be booked.", counts.unbooked_commits
    )
    marked = {
        name: sum(count for marks, count in receipts_by_marks.items() if marks & mark) for mark, name in NAMES.items()
    }
    yield _labelled("marked_receipts", "Receipts that have a mark.", "mark", marked)
    ends = [*(str(end_ns / 1e9) for end_ns in BUCKET_ENDS_NS), "+Inf"]
    yield HistogramMetricFamily(
        "quotad_call_duration_seconds",
        "From reading a call of QuotaService to releasing its reply, the sync included.",
        buckets=list(zip(ends, itertools.accumulate(counts.calls), strict=True)),
        sum_value=counts.call_ns / 1e9,
    )


def _labelled(name: str, help: str, label: str, counts: dict[str, int]) -> Metric:
    family = CounterMetricFamily(f"quotad_{name}", help, labels=[label])
    for value, count in counts.items():
        family.add_metric([value], count)
    return family


def _gauges(watched: Watched) -> list[Gauge]:
    ledger, state = watched.ledger, watched.ledger.state
    return [
        Gauge("ready", "1 while /readyz answers 200.", lambda: int(not watched.unready)),
        Gauge("admitting", "0 while every new Reserve and Charge is refused.", lambda: int(not ledger.overload)),
        Gauge("accounts", "Accounts in memory.", lambda: len(state.accounts)),
        Gauge("reservations", "Unsettled reservations in memory.", lambda: len(state.reservations)),
        Gauge("reservations_limit", "--max-reservations.", lambda: watched.max_reservations),
        Gauge("ledger_bytes", "The memory that the ledger counts against its limit.", lambda: state.memory.total),
        Gauge("ledger_limit_bytes", "--max-memory-mb.", lambda: ledger.max_bytes),
        Gauge("largest_tenant_bytes", "The largest share of that memory.", lambda: state.memory.heaviest.used_bytes),
        Gauge("journal_sequence", "The journal's last record.", lambda: state.sequence),
        Gauge("price_version", "The price book in use.", lambda: state.book.version if state.book else None),
        Gauge(
            "disk_free_bytes", "Room on the data directory's disk.", lambda: files.free_bytes(watched.directory.path)
        ),
    ]
