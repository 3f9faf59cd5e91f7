"""Real authorities on a real PostgreSQL, and gateways that bill through them with the SDK."""

import contextlib
import json
import random
import threading
from concurrent.futures import ThreadPoolExecutor

import grpc
import pytest
from grpc_health.v1 import health_pb2, health_pb2_grpc

from quotad.audit.audit import audit_directory
from quotad.bench.postgres import find_programs, scratch_postgres
from quotad.client import Client, Usage
from quotad.store.directory import DataDirectory
from tests.support.calls import eventually
from tests.support.daemon import running
from tests.support.fleet import PRICES

WAIT_S = 90
OPENING_QUOTA = 10**12
GATEWAYS = 4
MAX_CYCLES = 50_000


def own_postgres():
    if not find_programs():
        pytest.skip("PostgreSQL is not installed")
    return scratch_postgres()


def is_serving(daemon, service=""):
    """None if it does not answer."""
    with grpc.insecure_channel(daemon.address) as channel, contextlib.suppress(grpc.RpcError):
        answer = health_pb2_grpc.HealthStub(channel).Check(health_pb2.HealthCheckRequest(service=service), timeout=2)
        return answer.status == health_pb2.HealthCheckResponse.SERVING


def logged(daemon, text, times=1):
    eventually(lambda: daemon.log.read_text().count(text) >= times, WAIT_S)


class Cluster:
    def __init__(self, stack, directory, url):
        self.stack, self.directory, self.url = stack, directory, url
        self.daemons, self.token = {}, None
        (directory / "prices.json").write_text(json.dumps(PRICES))

    def start(self, name, *flags, **options):
        """Returns once it is active, or stands by for one that is."""
        flags = "--store", self.url, "--prices", self.directory / "prices.json", *flags
        daemon = self.stack.enter_context(running(*flags, data=self.directory / name, token=self.token, **options))
        self.stack.callback(daemon.kill)
        self.daemons[name], self.token = daemon, self.token or daemon.token
        return daemon

    def active(self):
        return eventually(lambda: next((each for each in self.daemons.values() if is_serving(each)), None), WAIT_S)

    def client(self, *addresses):
        addresses = addresses or [daemon.address for daemon in self.daemons.values()]
        return self.stack.enter_context(Client(addresses, token=self.token, timeout_s=WAIT_S))


class Billing:
    """Any call that fails, fails the test. One hold in twenty stays open until `settle`."""

    def __init__(self, cluster, *sidecars):
        self._cluster, self._account = cluster, cluster.active().create("alice", OPENING_QUOTA)
        self._clients = [cluster.client(), *map(cluster.client, sidecars)]
        self.receipts, self._open = [], []
        self._stopping = threading.Event()
        self._gateways = []

    @contextlib.contextmanager
    def flowing(self):
        self._stopping.clear()
        with ThreadPoolExecutor(GATEWAYS) as pool:
            self._gateways = [pool.submit(self._gateway, number) for number in range(GATEWAYS)]
            try:
                self.await_answers()
                yield self
                self.await_answers()
            finally:
                self._stopping.set()
        for gateway in self._gateways:
            gateway.result()

    def await_answers(self, count=100):
        goal = len(self.receipts) + count
        eventually(
            lambda: len(self.receipts) >= goal or [each.result() for each in self._gateways if each.done()], WAIT_S
        )

    def settle(self):
        """A hold that was lost could not be committed."""
        assert self._open
        while self._open:
            self.receipts.append(self._open.pop().commit(Usage(input_tokens=7)))

    def check(self):
        """A lost charge would leave too much, and a double one too little."""
        assert len({receipt.receipt_id for receipt in self.receipts}) == len(self.receipts)
        expected = OPENING_QUOTA - sum(receipt.charged_quota for receipt in self.receipts)
        found = self._cluster.client().balance(self._account)
        assert (found.balance_quota, found.held_quota) == (expected, 0)
        report = audit_directory(DataDirectory(self._cluster.active().data, self._cluster.url))
        assert (report.faults, report.totals["balance"]) == ([], expected)

    def _gateway(self, number):
        chance, client = random.Random(number), self._clients[number % len(self._clients)]
        for cycle in range(MAX_CYCLES):
            if self._stopping.wait(0.002):
                return
            used = Usage(input_tokens=chance.randint(1, 1000))
            if cycle % 7 == 3:
                self.receipts.append(client.charge(self._account, used, model="unit"))
                continue
            hold = client.reserve(self._account, "unit", input_tokens=1000, max_output_tokens=1)
            if cycle % 20:
                self.receipts.append(hold.commit(used))
            else:
                self._open.append(hold)
