"""The Python SDK against bare grpcio stubs, on one durable daemon: `python -m benchmarks.sdk`.

A cycle is a Reserve with a request id, then a Commit. Both sides send the same fields, with a token and a deadline.
"""

import asyncio
import itertools
import statistics
import time
from collections.abc import Awaitable, Callable
from os import urandom

import click
import grpc
import uvloop

from quotad.bench.cores import on_separate_cores
from quotad.client import AsyncClient, Client, Usage
from quotad.daemon.scratch import ScratchDaemon, scratch_daemon
from quotad.store.directory import DataDirectory
from quotad.v1 import account_pb2, admin_pb2, admin_pb2_grpc, quota_pb2_grpc
from quotad.v1.quota_pb2 import CommitRequest, ReserveRequest

MODEL = "gpt-4o-mini"
ACCOUNTS = [f"user-{number}" for number in range(10_000)]
TASKS = 256
LONE_CYCLES = 1000
accounts = itertools.cycle(ACCOUNTS)

Cycle = Callable[[], Awaitable[None]]


def reserve_request() -> ReserveRequest:
    estimate = Usage(input_tokens=1200, output_tokens=800)
    return ReserveRequest(request_id=urandom(16).hex(), account=next(accounts), model=MODEL, estimate=estimate)


def usage() -> Usage:
    return Usage(input_tokens=1180, output_tokens=240)


async def throughput(cycle: Cycle, seconds: float) -> tuple[float, float]:
    """Cycles a second, and the microseconds of this process's CPU in each."""

    async def repeat() -> int:
        count = 0
        while time.perf_counter() < started + seconds:
            await cycle()
            count += 1
        return count

    started, cpu_started = time.perf_counter(), time.process_time()
    cycles = sum(await asyncio.gather(*(repeat() for _ in range(TASKS))))
    return cycles / (time.perf_counter() - started), (time.process_time() - cpu_started) / cycles * 1e6


async def lone_call_us(*sides: Cycle) -> list[float]:
    """The median for each side. They take turns, so a change in the disk's speed reaches both."""
    samples: list[list[float]] = [[] for _ in sides]
    for _ in range(LONE_CYCLES):
        for cycle, taken in zip(sides, samples, strict=True):
            started = time.perf_counter()
            await cycle()
            taken.append((time.perf_counter() - started) / 2 * 1e6)
    return [statistics.median(taken) for taken in samples]


async def compare_asyncio(daemon: ScratchDaemon, seconds: float, rounds: int) -> None:
    headers = (("authorization", f"Bearer {daemon.token}"),)
    async with (
        grpc.aio.insecure_channel(daemon.address) as channel,
        AsyncClient(daemon.address, token=daemon.token) as client,
    ):
        stub = quota_pb2_grpc.QuotaServiceStub(channel)

        async def bare() -> None:
            held = await stub.Reserve(reserve_request(), timeout=10, metadata=headers)
            request = CommitRequest(reservation_id=held.reservation_id, usage=usage())
            await stub.Commit(request, timeout=10, metadata=headers)

        async def sdk() -> None:
            async with client.reserve(next(accounts), MODEL, input_tokens=1200, max_output_tokens=800) as reservation:
                await reservation.commit(usage())

        show("asyncio, lone call, µs", *await lone_call_us(bare, sdk))
        runs = [[await throughput(cycle, seconds) for cycle in (bare, sdk)] for _ in range(rounds)]
        sides = list(zip(*runs, strict=True))
        show(f"{TASKS} tasks, cycles a second", *(max(rate for rate, _ in side) for side in sides))
        show(f"{TASKS} tasks, CPU µs a cycle", *(min(cpu_us for _, cpu_us in side) for side in sides))


async def compare_blocking(daemon: ScratchDaemon) -> None:
    headers = (("authorization", f"Bearer {daemon.token}"),)
    with grpc.insecure_channel(daemon.address) as channel, Client(daemon.address, token=daemon.token) as client:
        stub = quota_pb2_grpc.QuotaServiceStub(channel)

        async def bare() -> None:
            held = stub.Reserve(reserve_request(), timeout=10, metadata=headers)
            stub.Commit(CommitRequest(reservation_id=held.reservation_id, usage=usage()), timeout=10, metadata=headers)

        async def sdk() -> None:
            with client.reserve(next(accounts), MODEL, input_tokens=1200, max_output_tokens=800) as reservation:
                reservation.commit(usage())

        show("blocking, lone call, µs", *await lone_call_us(bare, sdk))


def show(measure: str, bare: float, sdk: float) -> None:
    click.echo(f"{measure:<30}{bare:>10,.0f}{sdk:>10,.0f}{sdk / bare:>10.2f}")


@click.command(help=__doc__)
@click.option("--seconds", default=2.0, help="The length of each run.")
@click.option("--rounds", default=5, help="Runs of each side. The best counts.")
@click.option("--loop", type=click.Choice(["asyncio", "uvloop"]), default="asyncio")
def main(seconds: float, rounds: int, loop: str) -> None:
    with on_separate_cores(scratch_daemon("--history", "off")) as daemon:
        with grpc.insecure_channel(DataDirectory(daemon.data).admin_target) as channel:
            specs = [account_pb2.AccountSpec(name=name, opening_quota=10**12) for name in ACCOUNTS]
            admin_pb2_grpc.AdminServiceStub(channel).CreateAccounts(admin_pb2.CreateAccountsRequest(accounts=specs))
        click.echo(f"{'':<30}{'stubs':>10}{'SDK':>10}{'ratio':>10}")
        with asyncio.Runner(loop_factory=uvloop.new_event_loop if loop == "uvloop" else None) as runner:
            runner.run(compare_asyncio(daemon, seconds, rounds))
            runner.run(compare_blocking(daemon))


if __name__ == "__main__":
    main()
