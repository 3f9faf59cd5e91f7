"""Receipts that sidecars made, at the authority."""

from quotad.v1 import admin_pb2
from tests.support.calls import charge, commit, reserve
from tests.support.fleet import fleet_in, is_local, lease
from tests.support.history import caught_up, found, listed, report


def test_a_receipt_has_its_nodes_name_and_the_ids_that_its_caller_saw(tmp_path):
    with fleet_in(tmp_path, "--history", "eager") as fleet:
        authority = fleet.authority
        authority.quota.Charge(charge(authority.create("acme", 10**6), "direct", 1))
        sidecar = fleet.sidecar("relay-1")
        lease(sidecar, "acme")
        first, second = (sidecar.quota.Reserve(reserve("acme", 2)) for _ in range(2))
        assert is_local(first) and is_local(second)
        before = sidecar.quota.Commit(commit(first, 20))
        fleet.await_balance("acme", 10**6 - 21)
        caught_up(authority)
        sidecar.kill()
        after = fleet.sidecar("relay-1").quota.Commit(commit(second, 300))
        fleet.await_balance("acme", 10**6 - 321)

        for hold, done in ((first, before), (second, after)):
            receipt = found(authority, hold.reservation_id)
            assert receipt == found(authority, done.receipt_id)
            assert (receipt.receipt_id, receipt.reservation_id) == (done.receipt_id, hold.reservation_id)
            assert (receipt.node, receipt.held_quota, receipt.itemisation.quota) == ("relay-1", 2, done.charged_quota)
        assert len(listed(authority, node="relay-1")) == 2
        by_node = {row.keys[0]: row.totals.charged_quota for row in report(authority, "node").rows}
        assert by_node == {"relay-1": 320, "": 1}

        authority.admin.Refund(admin_pb2.RefundRequest(id="r", receipt_id=before.receipt_id))
        assert found(authority, before.receipt_id).refunds[0].receipt_id == before.receipt_id
        authority.cli("prices", "set", "unit", "model_ratio=0.5")
        assert caught_up(authority).cli_json("reprice", "unit", "--since", "1h", "--apply")["refunded_quota"] == 150


def test_a_hold_keeps_its_id_if_it_is_reported_after_a_restart_or_taken_over(tmp_path):
    with fleet_in(tmp_path, "--history", "eager") as fleet:
        authority, sidecar = fleet.authority, fleet.sidecar("relay-1")
        lease(sidecar, authority.create("acme", 10**6))
        fleet.link.cut()
        late, adopted = (sidecar.quota.Reserve(reserve("acme", 1)) for _ in range(2))
        sidecar.kill()
        fleet.link.heal()
        restarted = fleet.sidecar("relay-1")
        restarted.quota.Commit(commit(late, 20))
        fleet.await_balance("acme", 10**6 - 20)
        restarted.process.terminate()
        restarted.process.wait(30)
        authority.cli("node", "retire", "relay-1")
        authority.quota.Commit(commit(adopted, 1))
        assert [each.reservation_id for each in listed(authority)] == [adopted.reservation_id, late.reservation_id]
