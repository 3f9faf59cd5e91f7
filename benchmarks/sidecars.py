"""What a sidecar costs, and what it costs its authority. Linux only. Run it with `make bench-sidecars`."""

import contextlib
import re
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import click

from benchmarks.machine import cpu_seconds, describe
from benchmarks.proxy import proxy_to
from quotad.bench import BenchError
from quotad.bench.cores import on_separate_cores
from quotad.bench.fleet import sidecar_flags
from quotad.bench.load import Load, Measurement, apply_load
from quotad.bench.run import Rig, Target, Workload, rigged
from quotad.cli._admin import admin_service
from quotad.cli._output import print_table
from quotad.daemon.scratch import ScratchDaemon, scratch_daemon
from quotad.journal.v1.journal_pb2 import Records
from quotad.store.directory import DataDirectory
from quotad.store.sqlite import SqliteReader

SETTLE_SECONDS = 60
WARMING_CYCLES_PER_ACCOUNT = 10
ROUND_TRIP_S = 0.02
DISTANT_ACCOUNTS = 1000
DISTANT_CYCLES_PER_SECOND = 5000
Row = tuple[str, str]


@dataclass(frozen=True)
class Pair:
    authority: ScratchDaemon
    sidecar: ScratchDaemon
    rig: Rig


@contextlib.contextmanager
def _alone() -> Iterator[tuple[ScratchDaemon, Rig]]:
    with (
        on_separate_cores(scratch_daemon("--history", "off")) as daemon,
        admin_service(daemon.data) as admin,
        rigged(Target(admin, daemon.address, daemon.token), Workload()) as rig,
    ):
        yield daemon, rig


@contextlib.contextmanager
def _pair(workload: Workload, round_trip_s: float = 0) -> Iterator[Pair]:
    """The sidecar has one core. The authority shares the other with the load."""
    with contextlib.ExitStack() as stack:
        with on_separate_cores(contextlib.nullcontext()):
            authority = stack.enter_context(scratch_daemon("--history", "off"))
            upstream = authority.address
            if round_trip_s:
                upstream = stack.enter_context(proxy_to(upstream, round_trip_s)).address
        flags = sidecar_flags(authority.data, upstream, "bench")
        sidecar = stack.enter_context(on_separate_cores(scratch_daemon(*flags)))
        target = Target(stack.enter_context(admin_service(authority.data)), sidecar.address, authority.token)
        yield Pair(authority, sidecar, stack.enter_context(rigged(target, workload)))


def _run(rig: Rig, load: Load) -> Measurement:
    return apply_load(rig.server, rig.script, load)


def _check(pair: Pair) -> None:
    """A stopping sidecar reports and hands its leases back, after which every balance must be right."""
    pair.sidecar.process.terminate()
    pair.sidecar.process.wait(SETTLE_SECONDS)
    if wrong := pair.rig.check():
        raise BenchError(wrong[0])


class Sample(NamedTuple):
    seconds: float
    cycles: int
    operations: int
    time_ms: int
    cpu_seconds: list[float]


def _sampled(rig: Rig, load: Load, accounts: int, *daemons: ScratchDaemon) -> tuple[Sample, Sample, Measurement]:
    """When every account has had its first few cycles, and at the end. A second run would repeat the request ids."""
    samples: list[Sample] = []

    def note(seconds: float, cycles: int, operations: int) -> None:
        if cycles >= WARMING_CYCLES_PER_ACCOUNT * accounts:
            used = [cpu_seconds(daemon.process.pid) for daemon in daemons]
            samples.append(Sample(seconds, cycles, operations, time.time_ns() // 1_000_000, used))

    measured = apply_load(rig.server, rig.script, load, note)
    if len(samples) < 2:
        raise BenchError("the run was too short to get past the first leases: raise --seconds")
    return samples[0], samples[-1], measured


def _rate_and_costs(warm: Sample, end: Sample) -> tuple[float, ...]:
    """Operations a second, then each daemon's microseconds of CPU for an operation."""
    operations = end.operations - warm.operations
    costs = [
        (after - before) / operations * 1e6 for before, after in zip(warm.cpu_seconds, end.cpu_seconds, strict=True)
    ]
    return operations / (end.seconds - warm.seconds), *costs


def _rates(seconds: float, rounds: int) -> Iterator[Row]:
    load, accounts = Load(seconds=seconds), Workload().accounts
    alone, leased, from_cold = [], [], []
    for _ in range(rounds):
        with _alone() as (daemon, rig):
            alone.append(_rate_and_costs(*_sampled(rig, load, accounts, daemon)[:2]))
        with _pair(Workload()) as pair:
            warm, end, measured = _sampled(pair.rig, load, accounts, pair.sidecar, pair.authority)
            leased.append(_rate_and_costs(warm, end))
            from_cold.append(measured.operations_per_second)
            _check(pair)
    (lone_rate, lone_us), (rate, sidecar_us, authority_us) = max(alone), max(leased)
    yield "A lone daemon, 8 x 32 over 10,000 accounts", f"{lone_rate:,.0f} a second, {lone_us:.1f} µs of CPU each"
    yield "A sidecar, once it has leases", f"{rate:,.0f} a second ({rate / lone_rate:.0%}), {sidecar_us:.1f} µs each"
    yield "A sidecar, from no leases", f"{max(from_cold):,.0f} a second ({max(from_cold) / lone_rate:.0%})"
    yield "The authority's CPU for each reported receipt", f"{2 * authority_us:.1f} µs"


def _forwarding(seconds: float) -> Iterator[Row]:
    with _pair(Workload()) as pair:
        before = cpu_seconds(pair.authority.process.pid)
        measured = _run(pair.rig, Load(seconds=seconds, charge_only=True))
        cost_us = (cpu_seconds(pair.authority.process.pid) - before) / measured.operations * 1e6
        _check(pair)
    yield "Forwarded Charges, 8 x 32", f"{measured.operations_per_second:,.0f} a second"
    yield "The authority's CPU for each", f"{cost_us:.1f} µs"


def _forwarding_times_ms(authority: ScratchDaemon) -> list[int]:
    """Of the Reserves that the authority decided."""
    with contextlib.closing(SqliteReader(DataDirectory(authority.data).journal)) as journal:
        groups = (Records.FromString(group.records).records for group in journal.groups(0))
        return [record.time_ms for records in groups for record in records if record.HasField("reserved")]


def _at_a_distance(seconds: float) -> Iterator[Row]:
    with _pair(Workload(accounts=DISTANT_ACCOUNTS), ROUND_TRIP_S) as pair:
        load = Load(cycles_per_second=DISTANT_CYCLES_PER_SECOND, seconds=seconds)
        warm, _, measured = _sampled(pair.rig, load, DISTANT_ACCOUNTS)
        forwarded = _forwarding_times_ms(pair.authority)
        _check(pair)
    later = sum(time_ms >= warm.time_ms for time_ms in forwarded)
    yield (
        "20 ms away: forwarded of an account's first 10 Reserves",
        f"{(len(forwarded) - later) / DISTANT_ACCOUNTS:.1f}",
    )
    yield "Reserves decided locally after those", f"{1 - later / (measured.cycles - warm.cycles):.2%}"
    yield "Median latency", f"{measured.latency_ms.p50:.2f} ms"


def _at_rest(seconds: float) -> Iterator[Row]:
    with _pair(Workload(accounts=1)) as pair:
        pids = pair.authority.process.pid, pair.sidecar.process.pid
        for name, load in (("Idle", None), ("At 100 cycles a second", Load(cycles_per_second=100, seconds=seconds))):
            before = [cpu_seconds(pid) for pid in pids]
            _run(pair.rig, load) if load else time.sleep(seconds)
            authority, sidecar = ((cpu_seconds(pid) - used) / seconds for pid, used in zip(pids, before, strict=True))
            resident_kb = re.findall(r"VmRSS:\s*(\d+)", Path(f"/proc/{pids[1]}/status").read_text())[0]
            yield f"{name}: the sidecar", f"{int(resident_kb) * 1024 / 1e6:.0f} MB, {sidecar:.1%} of a core"
            yield f"{name}: the authority", f"{authority:.1%} of a core"


@click.command()
@click.option("--seconds", default=20.0, help="The length of each run.")
@click.option("--rounds", default=3, help="Alternate runs of the lone daemon and the sidecar. The best of each counts.")
def main(seconds: float, rounds: int) -> None:
    click.echo(describe(Path.cwd()))
    print_table([*_rates(seconds, rounds), *_forwarding(seconds), *_at_a_distance(seconds), *_at_rest(seconds)])


if __name__ == "__main__":
    main()
