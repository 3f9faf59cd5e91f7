"""Measures history: its intake, size and queries with many receipts, and what a report costs the gateway.

    nice -n 19 .venv/bin/python -m benchmarks.history [--receipts N]

The receipts are made by the real ledger, from Reserves and Commits over 60 days. Queries go through a real daemon.
"""

import argparse
import contextlib
import itertools
import random
import re
import statistics
import tempfile
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from functools import partial
from pathlib import Path
from typing import NamedTuple

from benchmarks.job import RATIOS, price_file
from quotad.admin import accounts, prices
from quotad.admin.actor import Actor
from quotad.admin.starting import start_ledger
from quotad.bench.cores import on_separate_cores
from quotad.bench.load import Load, apply_load
from quotad.bench.run import Target, Workload, rigged
from quotad.cli._admin import admin_service
from quotad.daemon.scratch import scratch_daemon
from quotad.history.follower import Follower
from quotad.importers.prices.files import parse_prices
from quotad.ledger.commands import operations
from quotad.ledger.limits import Limits
from quotad.store.directory import DataDirectory
from quotad.store.journal import read_record
from quotad.store.readers import open_reader
from quotad.store.snapshotter import Snapshotter
from quotad.store.store import Store
from quotad.v1 import admin_pb2, history_pb2, quota_pb2
from quotad.v1.admin_pb2_grpc import AdminServiceStub

ACCOUNTS = 10_000
OPENING_QUOTA = 10**12
BATCH = 1000
DISTINCT_BATCHES = 128
UUID_PARTS = re.compile("(.{8})(.{4})(.{4})(.{4})(.{12})")
SPAN = timedelta(days=60)
RUNS = 9
CYCLES_PER_SECOND = 20_000
LOAD_SECONDS = 4
LOAD_ROUNDS = 5


class Made(NamedTuple):
    charged_quota: int
    # The request, reservation and receipt ids of one charge in each batch.
    samples: list[tuple[str, str, str]]


class Cycles:
    """A batch of Reserves and one of their Commits. Each has two tags, and a quarter read from the cache."""

    def __init__(self, draw: random.Random) -> None:
        self.reserves, self.commits = quota_pb2.BatchRequest(), quota_pb2.BatchRequest()
        self.pairs = [
            (self.reserves.operations.add().reserve, self.commits.operations.add().commit) for _ in range(BATCH)
        ]
        for reserve, commit in self.pairs:
            reserve.account, reserve.model = f"user-{draw.randrange(ACCOUNTS)}", draw.choice(list(RATIOS))
            reserve.tags.update(project=f"project-{draw.getrandbits(6)}", channel=str(draw.getrandbits(4)))
            reserve.estimate.input_tokens, reserve.estimate.output_tokens = 1 + draw.getrandbits(13), 4096
            reserve.estimate.cache_read_tokens = 0 if draw.getrandbits(2) else draw.getrandbits(15)
            commit.usage.CopyFrom(reserve.estimate)
            commit.usage.output_tokens = draw.getrandbits(10)


def make_receipts(directory: DataDirectory, count: int, end: datetime) -> Made:
    """Every request has a random UUID for its id. The rest repeats, too far apart for compression to gain by it."""
    draw, samples = random.Random(1), []
    traffic = [Cycles(draw) for _ in range(min(count // BATCH, DISTINCT_BATCHES))]
    start_ms, step_ms = int((end - SPAN).timestamp() * 1000), SPAN.total_seconds() * 1000 * BATCH // count
    with contextlib.closing(Store(directory)) as store:
        ledger = start_ledger(store.recover(), Limits(), partial(read_record, store.journal), start_ms)
        _furnish(Actor(ledger, "benchmark"))

        def decide(batch: quota_pb2.BatchRequest, now_ms: int) -> Sequence[quota_pb2.Result]:
            return quota_pb2.BatchResponse.FromString(
                operations.decide(ledger, batch.SerializeToString(), now_ms)
            ).results

        for number, cycles in zip(range(count // BATCH), itertools.cycle(traffic)):
            now_ms, noise = start_ms + int(number * step_ms), draw.randbytes(16 * BATCH).hex()
            for (reserve, _), parts in zip(cycles.pairs, UUID_PARTS.findall(noise), strict=True):
                reserve.request_id = "-".join(parts)
            for (_, commit), held in zip(cycles.pairs, decide(cycles.reserves, now_ms), strict=True):
                commit.reservation_id = held.reserve.reservation_id
            receipt_id = decide(cycles.commits, now_ms + draw.getrandbits(12))[-1].commit.receipt_id
            samples.append((reserve.request_id, commit.reservation_id, receipt_id))
            if block := ledger.take_block():
                store.journal.append(block)
        Snapshotter(store, ledger.state, 1).finish()
        return Made(sum(OPENING_QUOTA - account.balance for account in ledger.state.accounts), samples)


def _furnish(actor: Actor) -> None:
    prices.set_prices(actor, admin_pb2.SetPricesRequest(document=parse_prices(price_file().encode()).document))
    request = admin_pb2.CreateAccountsRequest()
    for number in range(ACCOUNTS):
        request.accounts.add(name=f"user-{number}", opening_quota=OPENING_QUOTA)
    accounts.create_accounts(actor, request)


def measure_intake(directory: DataDirectory, count: int) -> None:
    started, cpu_started = time.perf_counter(), time.process_time()
    with contextlib.closing(open_reader(directory)) as journal:
        follower = Follower(directory, journal, journal.last, 512, rebuild=False)
        while follower.database.sequence < journal.last:
            follower.take_in(journal.last)
    seconds, cpu_seconds = time.perf_counter() - started, time.process_time() - cpu_started
    size = sum(file.stat().st_size for file in directory.history.rglob("*"))
    follower.database.close()
    print(f"Intake: {count / seconds:,.0f} charges a second, and {count / cpu_seconds:,.0f} a second of CPU time")
    print(f"Size: {size / count:.1f} bytes a receipt")


def measure_queries(admin: AdminServiceStub, made: Made, end: datetime) -> None:
    draw = random.Random(2)

    def by_id(kind: int) -> object:
        return admin.FindReceipts(history_pb2.FindReceiptsRequest(id=draw.choice(made.samples)[kind]))

    def account() -> str:
        return f"user-{draw.randrange(ACCOUNTS)}"

    def latest_page(size: int) -> object:
        chosen = history_pb2.ChargeFilter(account=account())
        return admin.ListReceipts(history_pb2.ListReceiptsRequest(filter=chosen, page_size=size))

    queries: dict[str, Callable[[], object]] = {
        "One receipt by request id": partial(by_id, 0),
        "One receipt by reservation id": partial(by_id, 1),
        "One receipt by receipt id": partial(by_id, 2),
        "An account's latest page, of 100": partial(latest_page, 100),
        "An account's latest 1,000": partial(latest_page, 1000),
        "An account's statement": lambda: admin.GetStatement(history_pb2.GetStatementRequest(account=account())),
        "A month by model": partial(admin.ReportUsage, _month(end, "model")),
        "A month by day and model": partial(admin.ReportUsage, _month(end, "day", "model")),
        "A month by account": partial(admin.ReportUsage, _month(end, "account")),
        "A month by tag": partial(admin.ReportUsage, _month(end, "tag:project")),
    }
    total = admin.ReportUsage(history_pb2.ReportUsageRequest()).total
    if (total.charges, total.charged_quota) != (len(made.samples) * BATCH, made.charged_quota):
        raise SystemExit(f"history's totals are {total}, and the ledger charged {made.charged_quota}")
    print(f"Totals equal the ledger's: {total.charges:,} charges of {total.charged_quota:,} points")
    for name, query in queries.items():
        query()
        print(f"{name}: {statistics.median(_milliseconds(query) for _ in range(RUNS)):.1f} ms")


def _month(end: datetime, *by: str) -> history_pb2.ReportUsageRequest:
    request = history_pb2.ReportUsageRequest(by=by)
    request.filter.start_time.FromDatetime(end - timedelta(days=31))
    return request


def _milliseconds(query: Callable[[], object]) -> float:
    started = time.perf_counter()
    query()
    return (time.perf_counter() - started) * 1000


@contextlib.contextmanager
def _reporting(admin: AdminServiceStub, end: datetime) -> Iterator[None]:
    stop = threading.Event()

    def report_again_and_again() -> None:
        while not stop.is_set():
            admin.ReportUsage(_month(end, "model"))

    admin.ReportUsage(_month(end, "model"))
    with ThreadPoolExecutor(1) as thread:
        reporting = thread.submit(report_again_and_again)
        try:
            yield
        finally:
            stop.set()
        reporting.result()


def measure_interference(target: Target, end: datetime) -> None:
    load = Load(cycles_per_second=CYCLES_PER_SECOND, seconds=LOAD_SECONDS)
    quiet, busy = [], []
    with rigged(target, Workload(models=list(RATIOS))) as rig:
        for _ in range(LOAD_ROUNDS):
            quiet.append(apply_load(rig.server, rig.script, load).latency_ms.p99)
            with _reporting(target.admin, end):
                busy.append(apply_load(rig.server, rig.script, load).latency_ms.p99)
    print(
        f"The gateway's p99 at {CYCLES_PER_SECOND:,} cycles a second, median of {LOAD_ROUNDS} runs: "
        f"{statistics.median(quiet):.2f} ms, and {statistics.median(busy):.2f} ms beside a report"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--receipts", type=int, default=10_000_000, help=f"a multiple of {BATCH}")
    parser.add_argument("--history", choices=["on", "eager"], default="on", help="as for `quotad serve`")
    arguments, end = parser.parse_args(), datetime.now(UTC)
    with tempfile.TemporaryDirectory(prefix="quotad-history-") as scratch:
        directory = DataDirectory(Path(scratch, "data"))
        made = make_receipts(directory, arguments.receipts, end)
        measure_intake(directory, len(made.samples) * BATCH)
        serving = partial(scratch_daemon, "--history", arguments.history, data=directory.path)
        with serving(), admin_service(directory.path) as admin:
            measure_queries(admin, made, end)
        with on_separate_cores(serving()) as daemon, admin_service(directory.path) as admin:
            measure_interference(Target(admin, daemon.address, daemon.token), end)


if __name__ == "__main__":
    main()
