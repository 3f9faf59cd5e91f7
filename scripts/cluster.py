"""PostgreSQL, two authorities and three sidecars on loopback, under load, to watch and to break: `make cluster`."""

import contextlib
import random
import shlex
import signal
import sys
import tempfile
import threading
import time
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import click
import grpc

from quotad.bench.fleet import sidecar_flags
from quotad.bench.postgres import Postgres, find_programs, scratch_postgres
from quotad.cli._admin import admin_service
from quotad.cli._values import dollars
from quotad.daemon.scratch import ScratchDaemon, scratch_daemon
from quotad.v1 import admin_pb2, node_pb2
from quotad.v1.account_pb2 import AccountSpec
from quotad.v1.quota_pb2 import CommitRequest, ReserveRequest
from quotad.v1.quota_pb2_grpc import QuotaServiceStub
from quotad.v1.usage_pb2 import Usage

AUTHORITIES = ("first", "second")
NODES = ("east", "west", "north")
ACCOUNTS = {"alice": 5_000_000_000, "bob": 5_000_000_000, "carol": 5_000_000}
PAUSE_S = 0.01
STATUS_S = 2
CALL_S = 2
OUTAGE_S = 5
RECONNECT = [("grpc.initial_reconnect_backoff_ms", 200), ("grpc.max_reconnect_backoff_ms", 1000)]


class Gateway(threading.Thread):
    """Bills one request after another through its sidecar, and retries each Commit until it is booked."""

    def __init__(self, address: str, token: str) -> None:
        super().__init__(daemon=True)
        self._quota = QuotaServiceStub(grpc.insecure_channel(address, RECONNECT))
        self._metadata = (("authorization", f"Bearer {token}"),)
        self.counts: Counter[str] = Counter()
        self.stopping = threading.Event()

    def run(self) -> None:
        commit = None
        while not self.stopping.wait(PAUSE_S):
            try:
                commit = commit or self._reserve()
                self._quota.Commit(commit, metadata=self._metadata, timeout=CALL_S)
                commit = None
            except grpc.RpcError as error:
                retry = error.code() in (grpc.StatusCode.UNAVAILABLE, grpc.StatusCode.DEADLINE_EXCEEDED)
                self.counts["unavailable" if retry else "refused"] += 1
                commit = commit if retry else None

    def _reserve(self) -> CommitRequest:
        estimate = Usage(input_tokens=random.randint(100, 2000), output_tokens=1000)
        request = ReserveRequest(account=random.choice(list(ACCOUNTS)), model="gpt-4o", estimate=estimate)
        hold = self._quota.Reserve(request, metadata=self._metadata, timeout=CALL_S)
        self.counts["forwarded" if hold.reservation_id.startswith("0-") else "local"] += 1
        usage = Usage(input_tokens=estimate.input_tokens, output_tokens=random.randint(1, 1000))
        return CommitRequest(reservation_id=hold.reservation_id, usage=usage)


@click.command()
@click.option("--seconds", default=3600.0, help="Stop after this long.")
def main(seconds: float) -> None:
    """Everything is in a temporary directory, which is deleted afterwards."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    if not find_programs():
        raise click.ClickException("this needs PostgreSQL's server programs. On Debian: apt install postgresql")
    with contextlib.suppress(KeyboardInterrupt), contextlib.ExitStack() as stack:
        root = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="quotad-cluster-")))
        postgres = stack.enter_context(scratch_postgres())
        shared = ["--store", postgres.url(postgres.new_schema()), "--lease-ttl", "20s"]
        authorities = [stack.enter_context(scratch_daemon(*shared, data=root / name)) for name in AUTHORITIES]
        first, second = authorities
        with admin_service(first.data) as admin:
            specs = [AccountSpec(name=name, opening_quota=quota) for name, quota in ACCOUNTS.items()]
            admin.CreateAccounts(admin_pb2.CreateAccountsRequest(accounts=specs))
        flags = {
            name: [*sidecar_flags(first.data, first.address, name), "--upstream", second.address] for name in NODES
        }
        sidecars = {name: stack.enter_context(scratch_daemon(*flags[name], data=root / name)) for name in NODES}
        gateways = {name: Gateway(sidecar.address, first.token) for name, sidecar in sidecars.items()}
        for gateway in gateways.values():
            gateway.start()
            stack.callback(gateway.join)
            stack.callback(gateway.stopping.set)
        for daemon in (*authorities, *sidecars.values()):
            stack.callback(daemon.process.send_signal, signal.SIGCONT)
        _explain(postgres, shared, first, second, sidecars["west"], flags["west"])
        deadline = time.monotonic() + seconds
        while time.monotonic() < deadline:
            time.sleep(STATUS_S)
            click.echo("\n".join(["", *_status(authorities, gateways)]))
            if postgres.process and postgres.process.poll() is not None:
                click.echo(f"PostgreSQL has stopped. It starts again in {OUTAGE_S} s.")
                time.sleep(OUTAGE_S)
                postgres.start()


def _explain(
    postgres: Postgres,
    shared_flags: list[str],
    first: ScratchDaemon,
    second: ScratchDaemon,
    west: ScratchDaemon,
    west_flags: list[str],
) -> None:
    def again(daemon: ScratchDaemon, flags: list[str]) -> str:
        return shlex.join(["--data", str(daemon.data), "--listen", daemon.address, "--http", "off", *flags])

    quotad, data = shlex.quote(str(Path(sys.executable).with_name("quotad"))), shlex.quote(str(first.data))
    click.echo(
        f"""PostgreSQL, an authority on {first.address}, a standby on {second.address}, and the sidecars
{", ".join(NODES)}, each with a gateway billing. carol has little money, and will run out. Ctrl-C stops everything.
In another terminal, try:

  export PGPASSWORD={postgres.password}
  {quotad} store status --data {data}
  {quotad} audit --data {data}
  {quotad} handover --data {data}
  kill -STOP {first.process.pid}    # If it is active, the standby takes over. After kill -CONT it steps down.
  kill -9 {first.process.pid}       # Likewise. To bring it back as a standby:
  {quotad} serve {again(first, shared_flags)}
  kill -INT $(head -1 {postgres.data}/postmaster.pid)    # The sidecars go on admitting from their leases.
  kill -9 {west.process.pid}       # west's leases stay held, and are in doubt once they end. To bring it back:
  {quotad} serve {again(west, west_flags)}

These need the --data of the active authority:

  {quotad} node list --data {data}
  {quotad} node retire west --data {data}
  {quotad} account credit carol 10usd --data {data}"""
    )


def _status(authorities: list[ScratchDaemon], gateways: dict[str, Gateway]) -> Iterator[str]:
    nodes: dict[str, node_pb2.Node] = {}
    for authority in authorities:
        with contextlib.suppress(click.ClickException), admin_service(authority.data) as admin:
            listed = admin.ListNodes(node_pb2.ListNodesRequest(include_retired=True), timeout=1)
            nodes = {node.name: node for node in listed.nodes}
            accounts = admin.ListAccounts(admin_pb2.ListAccountsRequest(), timeout=1).accounts
            balances = "  ".join(f"{account.name} {dollars(account.balance_quota)}" for account in accounts)
            yield f"{authority.data} is active: {balances}"
            break
    else:
        yield "No authority is active."
    for name, gateway in gateways.items():
        counts, gateway.counts = gateway.counts, Counter()
        line = f"{name:<6}" + "".join(
            f"{counts[kind]:>5} {kind}" for kind in ("local", "forwarded", "refused", "unavailable")
        )
        if node := nodes.get(name):
            state = node_pb2.NodeState.Name(node.state).removeprefix("NODE_STATE_").lower()
            line += f"   {state}, {dollars(node.leased_quota)} leased, {dollars(node.in_doubt_quota)} in doubt"
        yield line


if __name__ == "__main__":
    main()
