"""One whole run against a daemon: prepare, apply the load, check every balance, tidy up."""

import ssl
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from quotad.bench import BenchError
from quotad.bench.accounts import CALL_SECONDS, BenchAccounts, differences, in_order_of_use
from quotad.bench.grpc_client import GrpcConnection
from quotad.bench.load import Load, Measurement, Progress, Server, apply_load
from quotad.bench.rates import choose_models
from quotad.bench.script import Script
from quotad.bench.workload import Tokens, UsageForm, built_in_mix, prepare
from quotad.rpc.listeners.address import UnixAddress, parse_address
from quotad.v1.admin_pb2 import GetPricesRequest
from quotad.v1.admin_pb2_grpc import AdminServiceStub

RECHECK_SECONDS = 0.5


@dataclass(frozen=True)
class Target:
    admin: AdminServiceStub
    gateway: str
    token: str = field(repr=False)
    tls: ssl.SSLContext | None = None
    # How long the balances may take to agree. A sidecar reports to the authority after it has answered.
    settle_seconds: float = 0


@dataclass(frozen=True)
class Workload:
    traffic: Sequence[Tokens] = field(default_factory=built_in_mix)
    models: Sequence[str] = ()
    usage_form: UsageForm = "plain"
    accounts: int = 10_000
    # How many of them have no money, so that their Reserves are refused.
    unfunded: int = 0
    tree: bool = False


@dataclass(frozen=True)
class Outcome:
    measurement: Measurement
    root_account: str
    accounts: int
    charged_quota: int
    differences: list[str]


@dataclass(frozen=True)
class Rig:
    """A daemon with its test accounts made, ready for load."""

    server: Server
    script: Script
    accounts: BenchAccounts
    settle_seconds: float

    def check(self) -> list[str]:
        spending, deadline = self.script.spending(), time.monotonic() + self.settle_seconds
        while wrong := differences(self.accounts.openings, spending, self.accounts.balances()):
            if time.monotonic() >= deadline:
                break
            time.sleep(RECHECK_SECONDS)
        return wrong


def run(
    target: Target,
    workload: Workload,
    load: Load,
    progress: Progress | None = None,
    announce: Callable[[str], None] = lambda stage: None,
) -> Outcome:
    announce("Creating the test accounts")
    with rigged(target, workload) as rig:
        measurement = apply_load(rig.server, rig.script, load, progress)
        announce("Checking every balance")
        charged = sum(rig.script.spending().values())
        return Outcome(measurement, rig.accounts.root, workload.accounts, charged, rig.check())


@contextmanager
def rigged(target: Target, workload: Workload) -> Iterator[Rig]:
    server = gateway_of(target)
    prices = target.admin.GetPrices(GetPricesRequest(), timeout=CALL_SECONDS)
    requests = prepare(workload.traffic, choose_models(prices.document, workload.models), workload.usage_form)
    accounts = BenchAccounts(target.admin, workload.accounts, workload.unfunded, workload.tree)
    script = Script(requests, in_order_of_use(accounts.openings))
    with accounts.created():
        yield Rig(server, script, accounts, target.settle_seconds)
    if target.admin.GetPrices(GetPricesRequest(), timeout=CALL_SECONDS).version.version != prices.version.version:
        raise BenchError("the prices changed during the run, so its balances cannot be checked")


def client_tls(authorities: Path, certificate_and_key: Path | None = None) -> ssl.SSLContext:
    try:
        context = ssl.create_default_context(cafile=authorities)
    except OSError as error:
        raise BenchError(f"{authorities} holds no PEM certificate: {error}") from error
    try:
        if certificate_and_key:
            context.load_cert_chain(certificate_and_key)
    except OSError as error:
        raise BenchError(f"{certificate_and_key} is not a PEM certificate and its key: {error}") from error
    context.set_alpn_protocols(["h2"])
    return context


def gateway_of(target: Target) -> Server:
    try:
        address = parse_address(target.gateway)
    except ValueError as error:
        raise BenchError(f"{target.gateway!r} is not a known HOST:PORT, or unix:PATH") from error
    authority = "localhost" if isinstance(address, UnixAddress) else str(address)
    protocol = partial(GrpcConnection, authority=authority, token=target.token, tls=target.tls is not None)
    return Server(address, protocol, target.tls)
