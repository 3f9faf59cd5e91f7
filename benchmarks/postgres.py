"""quotad on PostgreSQL beside a SQL ledger on the same server, and the pause of each change of leader.

Run it with `make bench-postgres`.
"""

import contextlib
import itertools
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import click

from benchmarks.job import RATIOS, price_file
from benchmarks.machine import cpu_seconds, describe
from benchmarks.sql_ledger import run_sql_ledger
from quotad.bench import BenchError
from quotad.bench.load import Load, apply_load
from quotad.bench.postgres import Postgres, scratch_postgres
from quotad.bench.run import Rig, Target, Workload, rigged
from quotad.cli._admin import admin_service
from quotad.cli._output import print_table
from quotad.client import Client, Reservation, Usage
from quotad.daemon.scratch import ScratchDaemon, scratch_daemon
from quotad.store.directory import DataDirectory
from quotad.store.postgres.handover import hand_over
from quotad.store.postgres.opening import connect
from quotad.v1.account_pb2 import AccountSpec
from quotad.v1.admin_pb2 import CreateAccountsRequest

PROXY = """
import sys
from benchmarks.proxy import proxy_to
with proxy_to(sys.argv[1], float(sys.argv[2])) as proxy:
    print(proxy.address, flush=True)
    sys.stdin.read()
"""
# One caller's rate is the number of commits that the database can make in a second, one after another.
LOADS = {
    "one caller": Load(1, 1),
    "8 x 32": Load(8, 32),
    "50 x 1": Load(50, 1),
    "Batch of 256, 8 x 2": Load(8, 2, batch=256),
}
SQL_CONNECTIONS = (16, 50)
GATEWAYS = 8
OPEN_HOLDS = 100
OPENING_QUOTA = 10**15
STEADY_S = 0.5
WAIT_S = 60


def _throughput(server: Postgres, home: Path, seconds: int, rounds: int, round_trip_ms: float) -> list[tuple[str, ...]]:
    """Nothing is pinned, so the load, the daemon and the database share the cores, as pgbench and the database do."""
    (home / "prices.json").write_text(price_file())
    workload = Workload(models=list(RATIOS))
    sql: defaultdict[int, list[float]] = defaultdict(list)
    ours: defaultdict[str, list[tuple[float, float]]] = defaultdict(list)
    for _ in range(rounds):
        for connections in SQL_CONNECTIONS:
            sql[connections].append(run_sql_ledger(server, workload.accounts, connections, seconds))
        schema = server.new_schema()
        with (
            _distant(server, schema, round_trip_ms) as url,
            scratch_daemon("--store", url, "--prices", str(home / "prices.json")) as daemon,
            admin_service(daemon.data) as admin,
            rigged(Target(admin, daemon.address, daemon.token), workload) as rig,
        ):
            for name, load in LOADS.items():
                ours[name].append(_trial(server, rig, replace(load, seconds=seconds)))
            if wrong := rig.check():
                raise BenchError(wrong[0])
        server.sql(f"DROP SCHEMA {schema} CASCADE")
    peer = max(map(max, sql.values()))
    rows = [(f"SQL ledger, {count} connections", f"{max(rates):,.0f}", "", "") for count, rates in sql.items()]
    for name, trials in ours.items():
        rate, database_us = max(trials)
        rows.append((f"quotad, {name}", f"{rate:,.0f}", f"{rate / peer:.1f}x", f"{database_us:.2f}"))
    return [("", "Operations a second", "Over the SQL ledger", "PostgreSQL's µs each"), *rows]


@contextlib.contextmanager
def _distant(server: Postgres, schema: str, round_trip_ms: float) -> Iterator[str]:
    """The proxy has a process of its own, since the load never lets go of this one's GIL for long."""
    address = f"127.0.0.1:{server.port}"
    if not round_trip_ms:
        yield server.url(schema)
        return
    command = [sys.executable, "-c", PROXY, address, str(round_trip_ms / 1000)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as proxy:
        assert proxy.stdout
        yield server.url(schema).replace(address, proxy.stdout.readline().strip())


def _trial(server: Postgres, rig: Rig, load: Load) -> tuple[float, float]:
    """Operations a second, and the database's CPU for each."""
    assert server.process
    server.sql("CHECKPOINT")
    before = cpu_seconds(server.process.pid)
    measured = apply_load(rig.server, rig.script, load)
    if measured.interrupted:
        raise KeyboardInterrupt
    return measured.operations_per_second, (cpu_seconds(server.process.pid) - before) / measured.operations * 1e6


def _hand_over(active: ScratchDaemon, url: str) -> None:
    with contextlib.closing(connect(DataDirectory(active.data, url))) as connection:
        hand_over(connection, None, WAIT_S)


EVENTS: dict[str, Callable[[ScratchDaemon, str], None]] = {
    "quotad handover": _hand_over,
    "SIGTERM": lambda active, url: active.process.terminate(),
    "kill -9": lambda active, url: active.process.kill(),
    "SIGSTOP": lambda active, url: active.process.send_signal(signal.SIGSTOP),
}


def _pause_s(server: Postgres, event: Callable[[ScratchDaemon, str], None]) -> float:
    """The longest that any one call of the SDK took. A call that fails, or a wrong balance, fails the benchmark."""
    url = server.url(server.new_schema())
    with contextlib.ExitStack() as stack:
        active, standby = (stack.enter_context(scratch_daemon("--store", url)) for _ in range(2))
        stack.callback(active.process.kill)
        with admin_service(active.data) as admin:
            admin.CreateAccounts(CreateAccountsRequest(accounts=[AccountSpec(name="a", opening_quota=OPENING_QUOTA)]))
        client = stack.enter_context(Client([active.address, standby.address], token=active.token))
        holds = [client.reserve("a", "gpt-4o", input_tokens=1000, max_output_tokens=100) for _ in range(OPEN_HOLDS)]
        with _billing(client) as (waits, charges):
            time.sleep(STEADY_S)
            event(active, url)
            deadline = time.monotonic() + WAIT_S
            while b"serving on" not in standby.log.read_bytes():
                if time.monotonic() > deadline:
                    raise BenchError("the standby did not take over")
                time.sleep(0.05)
            time.sleep(STEADY_S)
        charges += [_charge_of(hold) for hold in holds]
        if (found := client.balance("a").balance_quota) != OPENING_QUOTA - sum(charges):
            raise BenchError(f"the balance is {found}, and should be {OPENING_QUOTA - sum(charges)}")
    return max(waits)


@contextlib.contextmanager
def _billing(client: Client) -> Iterator[tuple[list[float], list[int]]]:
    waits: list[float] = []
    charges: list[int] = []
    stopping = threading.Event()

    def gateway() -> None:
        while not stopping.is_set():
            times = [time.monotonic()]
            hold = client.reserve("a", "gpt-4o", input_tokens=1000, max_output_tokens=100)
            times.append(time.monotonic())
            charges.append(_charge_of(hold))
            times.append(time.monotonic())
            waits.extend(end - start for start, end in itertools.pairwise(times))

    with ThreadPoolExecutor(GATEWAYS) as pool:
        gateways = [pool.submit(gateway) for _ in range(GATEWAYS)]
        try:
            yield waits, charges
        finally:
            stopping.set()
    for each in gateways:
        each.result()


def _charge_of(hold: Reservation) -> int:
    receipt = hold.commit(Usage(input_tokens=1000, output_tokens=50))
    if receipt is None:
        raise BenchError("a Commit was not answered within the SDK's timeout")
    return receipt.charged_quota


@click.command()
@click.option("--seconds", default=3, help="Of each trial.")
@click.option("--rounds", default=3, help="The best rate and the longest pause of these are shown.")
@click.option("--replica", is_flag=True, help="Give the server a synchronous replica, on this machine too.")
@click.option("--round-trip-ms", default=0.0, help="Added between quotad and the database, but not for the SQL ledger.")
def main(seconds: int, rounds: int, replica: bool, round_trip_ms: float) -> None:
    try:
        with contextlib.ExitStack() as stack:
            home = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="quotad-bench-")))
            server = stack.enter_context(scratch_postgres())
            if replica:
                stack.enter_context(server.replica())
            click.echo(f"{describe(home)} PostgreSQL {server.sql('SHOW server_version')[0][0]}.\n")
            print_table(_throughput(server, home, seconds, rounds, round_trip_ms), right_aligned=(1, 2, 3))
            pauses = [
                (name, f"{max(_pause_s(server, event) for _ in range(rounds)):.2f}") for name, event in EVENTS.items()
            ]
            click.echo()
            print_table([("", "Longest call, s"), *pauses], right_aligned=(1,))
    except BenchError as error:
        raise click.ClickException(str(error)) from error


if __name__ == "__main__":
    main()
