"""A real authority with real sidecars."""

import contextlib
import json
from dataclasses import replace

import grpc

from benchmarks.proxy import proxy_to
from quotad.bench.fleet import sidecar_flags
from quotad.v1 import node_pb2
from tests.support.calls import eventually, release, reserve
from tests.support.daemon import running

# "unit" costs one point an input token.
PRICES = {"ModelRatio": {"unit": 1, "free": 0}, "CompletionRatio": {"unit": 1}, "GroupRatio": {"default": 1}}


def code_of(method, request, **options):
    try:
        method(request, **options)
    except grpc.RpcError as error:
        return error.code()
    return grpc.StatusCode.OK


def is_local(hold):
    return not hold.reservation_id.startswith("0-")


def lease(sidecar, account, tokens=1, **options):
    """Keeps an account busy until the sidecar decides for itself."""

    def is_leased():
        hold = sidecar.quota.Reserve(reserve(account, tokens), **options)
        sidecar.quota.Release(release(hold), **options)
        return is_local(hold)

    eventually(is_leased)


class Fleet:
    """Each daemon's data outlives it, and the sidecars reach the authority through a proxy that can be cut."""

    def __init__(self, stack, directory, authority_flags):
        self._stack, self.directory, self._flags = stack, directory, authority_flags
        (directory / "prices.json").write_text(json.dumps(PRICES))
        self.link = None
        self.start_authority()
        self.link = stack.enter_context(proxy_to(self.authority.address))

    def start_authority(self, name="authority"):
        flags = "--prices", self.directory / "prices.json", *self._flags
        self.authority = self._stack.enter_context(running(*flags, data=self.directory / name))
        if self.link:
            self.link.target = self.authority.address

    def sidecar_flags(self, name):
        return sidecar_flags(self.authority.data, self.link.address, name)

    def sidecar(self, name, *flags):
        flags = *self.sidecar_flags(name), "--drain-time", "1s", *flags
        started = self._stack.enter_context(running(*flags, data=self.directory / name, token=self.authority.token))
        self._stack.callback(started.kill)
        return replace(started, token=self.authority.token)

    def node(self, name):
        nodes = self.authority.admin.ListNodes(node_pb2.ListNodesRequest(include_retired=True)).nodes
        return [node for node in nodes if node.name == name][-1]

    def await_balance(self, account, quota):
        eventually(lambda: self.authority.balance(account).balance_quota == quota)


@contextlib.contextmanager
def fleet_in(directory, *authority_flags):
    with contextlib.ExitStack() as stack:
        fleet = Fleet(stack, directory, authority_flags)
        yield fleet
        fleet.authority.cli("audit")
