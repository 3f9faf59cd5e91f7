"""Holds that expired unsettled, and totals that are too large for 64 bits."""

from quotad.v1 import admin_pb2, quota_pb2
from tests.support.calls import charge, commit, eventually, extend, release, reserve
from tests.support.fleet import fleet_in, is_local, lease
from tests.support.history import caught_up

BRIEF = {"nanos": 300_000_000}


def at_risk(daemon, *flags):
    rows = caught_up(daemon).cli_json("usage", "--at-risk", "--by", "account,node", *flags)["rows"]
    return [(row["account"], row["node"], row["unsettled_holds"], row["unsettled_quota"]) for row in rows]


def abandon_some(daemon, account):
    """Leaves two holds that expire, of 7 and 50, and two more that are settled after that."""
    holds = [daemon.quota.Reserve(reserve(account, tokens, ttl=BRIEF)) for tokens in (7, 100, 200)]
    holds.append(daemon.quota.Reserve(reserve(account, 5, ttl={"seconds": 2})))
    daemon.quota.Extend(extend(holds[-1], estimate={"input_tokens": 50}))
    daemon.quota.Commit(commit(daemon.quota.Reserve(reserve(account))))
    return holds


def test_expired_holds_are_at_risk_until_they_are_settled(daemon, account):
    _, committed, released, _ = abandon_some(daemon, account)
    eventually(lambda: daemon.balance(account).held_quota == 0)
    assert at_risk(daemon, "--account", account) == [(account, "", 4, 357)]
    daemon.quota.Commit(commit(committed))
    daemon.quota.Release(release(released))
    table = caught_up(daemon).cli("usage", "--at-risk", "--account", account).stdout
    assert table.splitlines()[-1].split() == ["Total", "2", "57", "0.000114"]


def test_a_sidecars_expired_holds_are_at_risk_on_its_node(tmp_path):
    with fleet_in(tmp_path, "--history", "eager") as fleet:
        fleet.authority.create("acme", 10**6)
        sidecar = fleet.sidecar("relay-1")
        lease(sidecar, "acme")
        holds = abandon_some(sidecar, "acme")
        local = [hold.held_quota for hold in holds[:3] if is_local(hold)]
        assert local and is_local(holds[3])

        def totals():
            return [sum(row[column] for row in at_risk(fleet.authority)) for column in (2, 3)]

        eventually(lambda: totals() == [4, 357])
        assert at_risk(fleet.authority, "--node", "relay-1") == [("acme", "relay-1", len(local) + 1, sum(local) + 50)]
        sidecar.quota.Commit(commit(holds[1]))
        sidecar.quota.Release(release(holds[2]))
        eventually(lambda: totals() == [2, 57])


def test_a_vast_charge_leaves_the_report_exact_for_everyone(daemon, account):
    vast = daemon.create(f"{account}-vast", 0)
    for id in "ab":
        request = quota_pb2.ChargeRequest(request_id=id, account=vast, flat={"quota": 2**63 - 1, "label": "vast"})
        daemon.admin.Refund(admin_pb2.RefundRequest(id=id, receipt_id=daemon.quota.Charge(request).receipt_id))
    daemon.quota.Charge(charge(account, "c", 500_000))
    lines = {line.split()[0]: line for line in caught_up(daemon).cli("usage", "--by", "account").stdout.splitlines()}
    assert lines[vast].count(f"{2**64 - 2:,}") == 2
    assert "500,000" in lines[account]
