"""Three real sidecars spend one account down to nothing, and never past it."""

import contextlib
import os
import secrets
import shutil
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor

import grpc
import pytest

from quotad.bench.fleet import sidecar_flags
from quotad.v1 import node_pb2
from tests.support.calls import commit, eventually, reserve, standing
from tests.support.daemon import running
from tests.support.fleet import is_local, lease

FUNDS = 30_011
SIZES = (97, 13, 1)


def spend_all(sidecar):
    """Until even one point is refused. Returns what it spent in all, and from leases."""
    spent = local = 0
    for tokens in SIZES:
        for _ in range(FUNDS):
            try:
                hold = sidecar.quota.Reserve(reserve("alice", tokens), timeout=30)
            except grpc.RpcError as error:
                assert error.code() in (grpc.StatusCode.RESOURCE_EXHAUSTED, grpc.StatusCode.UNAVAILABLE)
                break
            spent += sidecar.quota.Commit(commit(hold, tokens), timeout=30).charged_quota
            local += tokens * is_local(hold)
    return spent, local


def spend_together(sidecars):
    with ThreadPoolExecutor(2 * len(sidecars)) as threads:
        return [sum(amounts) for amounts in zip(*threads.map(spend_all, sidecars * 2), strict=True)]


def spend_the_rest(sidecar, spent):
    amounts = [spent]
    eventually(lambda: amounts.append(spend_all(sidecar)[0]) or sum(amounts) >= FUNDS)
    return sum(amounts)


def test_three_sidecars_spend_the_last_point_and_no_more(fleet):
    sidecars = [fleet.sidecar(name) for name in ("east", "west", "north")]
    fleet.authority.create("alice", FUNDS)
    spent, local = spend_together(sidecars)
    assert 0 < local <= spent <= FUNDS
    assert spend_the_rest(sidecars[0], spent) == FUNDS
    eventually(lambda: standing(fleet.authority, "alice") == (0, 0, 0))


def run(*command, **options):
    return subprocess.run(command, check=True, capture_output=True, text=True, **options)


@contextlib.contextmanager
def namespaces():
    """The authority's and the sidecars', joined only to each other. The test reaches the daemons by Unix sockets."""
    if os.geteuid() or not (shutil.which("ip") and shutil.which("nft")):
        pytest.skip("network namespaces need root, ip and nft")
    centre, edge = (f"quotad-{secrets.token_hex(4)}" for _ in range(2))
    with contextlib.ExitStack() as stack:
        for name in (centre, edge):
            try:
                run("ip", "netns", "add", name)
            except subprocess.CalledProcessError as error:
                pytest.skip(f"cannot make a network namespace: {error.stderr}")
            stack.callback(run, "ip", "netns", "delete", name)
        run("ip", "-n", centre, "link", "add", "wire", "type", "veth", "peer", "name", "wire", "netns", edge)
        for name, hosts in ((centre, (1, 2, 3)), (edge, (9,))):
            for host in hosts:
                run("ip", "-n", name, "address", "add", f"192.0.2.{host}/24", "dev", "wire")
            run("ip", "-n", name, "link", "set", "wire", "up")
        yield ("ip", "netns", "exec", centre), ("ip", "netns", "exec", edge)


def test_a_partition_never_lets_them_pass_it_and_the_last_point_is_spendable_once_it_heals(tmp_path):
    with namespaces() as (centre, edge), contextlib.ExitStack() as stack:
        (tmp_path / "prices.json").write_text('{"ModelRatio": {"unit": 1}, "CompletionRatio": {"unit": 1}}')
        flags = "--listen", "0.0.0.0:50051", "--allow-plaintext", "--prices", tmp_path / "prices.json"
        authority = stack.enter_context(running(*flags, launcher=centre))
        sidecars = []
        for host in (1, 2, 3):  # Each reaches the authority at an address of its own, so that it can be cut off alone.
            flags = *sidecar_flags(authority.data, f"192.0.2.{host}:50051", f"node{host}"), "--upstream-plaintext"
            listen = "--listen", f"unix:{stack.enter_context(tempfile.TemporaryDirectory())}/gateway.sock"
            sidecars.append(stack.enter_context(running(*flags, *listen, launcher=edge, token=authority.token)))
        authority.create("alice", FUNDS)
        for sidecar in sidecars:
            lease(sidecar, "alice")

        rules = (
            "table ip cut { chain in { type filter hook input priority 0; ip daddr { 192.0.2.2, 192.0.2.3 } drop; }; }"
        )
        run(*centre, "nft", "-f", "-", input=rules)
        while_cut, local = spend_all(sidecars[1])  # The third leaves its lease unspent.
        assert 0 < local == while_cut
        spent = while_cut + spend_together(sidecars[:1])[0]
        assert spent < FUNDS
        nodes = authority.admin.ListNodes(node_pb2.ListNodesRequest()).nodes
        assert while_cut <= nodes[1].leased_quota  # The return of a lease that it replaced may be unreported too.
        assert 0 < nodes[2].leased_quota <= FUNDS - spent

        run(*centre, "nft", "delete", "table", "ip", "cut")
        assert spend_the_rest(sidecars[0], spent) == FUNDS
        eventually(lambda: standing(sidecars[0], "alice") == (0, 0, 0))
        authority.cli("audit")
