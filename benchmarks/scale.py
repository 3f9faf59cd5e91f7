"""A large ledger under default settings: `python -m benchmarks.scale`. Each account has one open hold."""

import signal
import subprocess
import sys
import tempfile
import time
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import click
import grpc
from google.protobuf.duration_pb2 import Duration

from benchmarks.machine import memory_mb
from quotad.bench.accounts import BenchAccounts, in_order_of_use
from quotad.bench.cores import on_separate_cores
from quotad.bench.load import Load, apply_load
from quotad.bench.rates import choose_models
from quotad.bench.run import Target, gateway_of
from quotad.bench.script import Script
from quotad.bench.workload import built_in_mix, prepare
from quotad.cli._admin import admin_service
from quotad.daemon.scratch import ScratchDaemon, scratch_daemon
from quotad.v1.admin_pb2 import GetPricesRequest
from quotad.v1.quota_pb2 import BatchRequest, GetBalanceRequest, Operation, ReserveRequest
from quotad.v1.quota_pb2_grpc import QuotaServiceStub
from quotad.v1.usage_pb2 import Usage

SMALL_ACCOUNTS = 10_000
PER_BATCH = 4096
ROUNDS = 3
LOAD = Load(seconds=4)


@click.command(context_settings={"show_default": True})
@click.option("--accounts", type=click.IntRange(1, 1_500_000), default=1_000_000)
def scale(accounts: int) -> None:
    """Prints the large ledger's memory, its rate beside a small one's, and how long it takes to start and to answer."""
    with tempfile.TemporaryDirectory() as scratch:
        data = Path(scratch, "data")
        with on_separate_cores(scratch_daemon()) as small:
            small_rate = _best_rate(small, _create(small, SMALL_ACCOUNTS))
        with on_separate_cores(scratch_daemon(data=data)) as daemon:
            names = _create(daemon, accounts)
            _hold(daemon, names, seconds=3600)
            click.echo(f"{accounts:,} accounts and holds: {memory_mb(daemon.process.pid):.0f} MB")
            rate = _best_rate(daemon, names)
            click.echo(f"8 x 32: {rate:,.0f}/s, {rate / small_rate:.0%} of {small_rate:,.0f}/s on a small ledger")
            click.echo(f"After that load: {memory_mb(daemon.process.pid):.0f} MB")
            daemon.process.kill()
        with _restarted("kill -9", data):
            pass
        with _restarted("a clean stop", data) as daemon:
            _time_commands(data, names[-1])
            _time_expiry(daemon, names)


def _create(daemon: ScratchDaemon, count: int) -> list[str]:
    with admin_service(daemon.data) as admin:
        accounts = BenchAccounts(admin, count)
        accounts.create()
    return list(accounts.openings)


def _best_rate(daemon: ScratchDaemon, names: Sequence[str]) -> float:
    with admin_service(daemon.data) as admin:
        server = gateway_of(Target(admin, daemon.address, daemon.token))
        requests = prepare(built_in_mix(), choose_models(admin.GetPrices(GetPricesRequest()).document, ()))
    order = in_order_of_use(dict.fromkeys(names, 1))
    return max(apply_load(server, Script(requests, order), LOAD).operations_per_second for _ in range(ROUNDS))


def _hold(daemon: ScratchDaemon, names: Sequence[str], seconds: int) -> None:
    estimate, ttl = Usage(input_tokens=1000, output_tokens=4096), Duration(seconds=seconds)
    with grpc.insecure_channel(daemon.address) as channel:
        for start in range(0, len(names), PER_BATCH):
            reserves = (
                ReserveRequest(request_id=str(uuid.uuid4()), account=name, model="gpt-4o", estimate=estimate, ttl=ttl)
                for name in names[start : start + PER_BATCH]
            )
            batch = BatchRequest(operations=[Operation(reserve=reserve) for reserve in reserves])
            last = QuotaServiceStub(channel).Batch(batch, metadata=_credentials(daemon)).results[-1]
            if not last.HasField("reserve"):
                raise click.ClickException(last.status.message)


@contextmanager
def _restarted(after: str, data: Path) -> Iterator[ScratchDaemon]:
    started = time.perf_counter()
    with scratch_daemon(data=data) as daemon:
        click.echo(
            f"Start after {after}: {time.perf_counter() - started:.1f} s, {memory_mb(daemon.process.pid):.0f} MB"
        )
        yield daemon


def _time_commands(data: Path, name: str) -> None:
    baseline = _best_time([sys.executable, "-c", "import grpc"])
    click.echo(f"python -c 'import grpc': {baseline * 1000:.0f} ms")
    for words in (
        f"account show {name}",
        f"account credit {name} 1",
        "account list",
        "quote gpt-4o --input 1000 --output 200",
        "prices show gpt-4o",
        "token list",
    ):
        took = _best_time([sys.executable, "-m", "quotad", *words.split(), "--data", str(data)])
        click.echo(f"quotad {words}: {took * 1000:.0f} ms, {took / baseline:.1f} times that")


def _best_time(command: list[str]) -> float:
    times = []
    for _ in range(ROUNDS):
        started = time.perf_counter()
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
        times.append(time.perf_counter() - started)
    return min(times)


def _time_expiry(daemon: ScratchDaemon, names: Sequence[str]) -> None:
    """Makes a second hold on each account, and pauses the daemon until all of those are due."""
    with grpc.insecure_channel(daemon.address) as channel:
        quota, last = QuotaServiceStub(channel), GetBalanceRequest(account=names[-1])
        before = quota.GetBalance(last, metadata=_credentials(daemon)).held_quota
        seconds = 1 + len(names) // 40_000
        _hold(daemon, names, seconds)
        daemon.process.send_signal(signal.SIGSTOP)
        time.sleep(seconds)
        daemon.process.send_signal(signal.SIGCONT)
        started, longest, held = time.perf_counter(), 0.0, None
        while held != before:
            sent = time.perf_counter()
            held = quota.GetBalance(last, metadata=_credentials(daemon)).held_quota
            longest = max(longest, time.perf_counter() - sent)
    took = time.perf_counter() - started
    click.echo(f"{len(names):,} holds expired in {took:.1f} s, and the longest call took {longest * 1000:.0f} ms")


def _credentials(daemon: ScratchDaemon) -> tuple[tuple[str, str]]:
    return (("authorization", f"Bearer {daemon.token}"),)


if __name__ == "__main__":
    scale()
