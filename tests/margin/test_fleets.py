"""Channels at a sidecar and through a takeover."""

import contextlib

from quotad.v1 import admin_pb2
from tests.support.calls import commit, reserve
from tests.support.fleet import fleet_in, is_local, lease
from tests.support.history import found
from tests.support.postgres import Cluster, logged


def test_a_sidecar_carries_the_channel_and_never_sees_its_cost(tmp_path):
    with fleet_in(tmp_path, "--history", "eager") as fleet:
        authority = fleet.authority
        authority.cli("prices", "set", "dear", "cost_ratio=1.23456")
        sidecar = fleet.sidecar("relay-1")
        lease(sidecar, authority.create("acme", 10**6))
        hold = sidecar.quota.Reserve(reserve("acme", 10, channel="dear"))
        assert is_local(hold)
        sidecar.quota.Commit(commit(hold, 10))
        fleet.await_balance("acme", 10**6 - 10)

        receipt = found(authority, hold.reservation_id)
        assert (receipt.node, receipt.channel, receipt.cost_quota) == ("relay-1", "dear", "12.3456")
        [reply] = authority.admin.WatchAlerts(admin_pb2.WatchAlertsRequest(after_sequence=0, past_only=True))
        assert 'channel "dear"' in reply.alert.detail
        stored = b"".join(path.read_bytes() for path in sidecar.data.rglob("*") if path.is_file())
        assert b'"models"' in stored and b"1.23456" not in stored


def test_a_standby_keeps_the_currency_and_a_holds_channel(tmp_path, postgres):
    with contextlib.ExitStack() as stack:
        cluster = Cluster(stack, tmp_path, postgres.url(postgres.new_schema()))
        first = cluster.start("first", "--currency", "cny", "--rate", "usd=1")
        first.cli("prices", "set", "east", "cost_ratio=0.25")
        hold = first.quota.Reserve(reserve(first.create("acme", 1000), channel="east"))
        second = cluster.start("second", "--currency", "usd", "--history", "eager")
        logged(second, "standing by")
        first.kill()
        cluster.active().quota.Commit(commit(hold, 10))
        assert found(second, hold.reservation_id).cost_quota == "2.5"
        audit = second.cli_json("audit", "--store", cluster.url)
        assert (audit["currency"], audit["channels"]["east"]["cost_quota"]) == ("CNY", "2.5")
