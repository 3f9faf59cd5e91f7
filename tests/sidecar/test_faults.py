"""Real daemons that are cut off, killed, stopped, restored and retired."""

import shutil
from datetime import UTC, datetime

import grpc

from quotad.v1 import node_pb2
from tests.support.calls import charge, commit, eventually, release, reserve, standing
from tests.support.daemon import refusal_of, run_cli
from tests.support.fleet import code_of, fleet_in, is_local, lease

FUNDS = 10_000_000


def leased_account(fleet, sidecar, name="alice"):
    fleet.authority.create(name, FUNDS)
    lease(sidecar, name)
    return name


def spend(sidecar, account, tokens):
    hold = sidecar.quota.Reserve(reserve(account, tokens))
    assert is_local(hold)
    return sidecar.quota.Commit(commit(hold, tokens))


def await_link(sidecar, account):
    eventually(lambda: code_of(sidecar.balance, account) == grpc.StatusCode.OK)


def report_a_charge_and_a_hold(fleet, sidecar, account, charged, held):
    spend(sidecar, account, charged)
    fleet.await_balance(account, FUNDS - charged)  # Reports come in order, so no earlier hold is counted below.
    hold = sidecar.quota.Reserve(reserve(account, held))
    eventually(lambda: fleet.node("east").reservations == 1)
    return hold


def test_a_cut_off_sidecar_bills_until_its_lease_ends_and_loses_nothing_to_kills(tmp_path):
    with fleet_in(tmp_path, "--lease-ttl", "3s") as fleet:
        east = fleet.sidecar("east")
        account = leased_account(fleet, east)
        fleet.link.cut()
        spend(east, account, 7)
        open_hold = east.quota.Reserve(reserve(account, 50))
        for method, request in ((east.quota.Charge, charge(account, "c")), (east.quota.Reserve, reserve("other"))):
            refusal = refusal_of(method, request)
            assert (refusal.code, refusal.reason) == (grpc.StatusCode.UNAVAILABLE, "AUTHORITY_UNREACHABLE")
        eventually(lambda: 0 < fleet.node("east").in_doubt_quota == fleet.node("east").leased_quota)
        assert refusal_of(east.quota.Reserve, reserve(account, 1)).reason == "AUTHORITY_UNREACHABLE"
        assert refusal_of(fleet.authority.quota.Commit, commit(open_hold)).reason == "NODE_UNREACHABLE"

        east.kill()
        fleet.authority.kill()
        east = fleet.sidecar("east")
        assert east.quota.Commit(commit(open_hold, 30)).charged_quota == 30
        fleet.start_authority()
        fleet.link.heal()
        eventually(lambda: standing(fleet.authority, account) == (FUNDS - 37, 0, FUNDS - 37))


def test_a_request_id_holds_once_whether_it_was_forwarded_or_local_and_across_a_restart(fleet):
    east, account = fleet.sidecar("east"), fleet.authority.create("alice", FUNDS)
    forwarded = east.quota.Reserve(reserve(account, request_id="first"))
    lease(east, account)
    local = east.quota.Reserve(reserve(account, request_id="second"))
    assert (is_local(forwarded), is_local(local)) == (False, True)
    east.kill()
    east = fleet.sidecar("east")
    assert east.quota.Reserve(reserve(account, request_id="second")) == local
    lease(east, account)
    assert east.quota.Reserve(reserve(account, request_id="first")) == forwarded


def test_sigterm_waits_for_holds_and_a_retired_nodes_reservations_settle_elsewhere(fleet):
    east, west = fleet.sidecar("east"), fleet.sidecar("west")
    account = leased_account(fleet, east)
    quick, video, unwanted = (east.quota.Reserve(reserve(account, tokens)) for tokens in (10, 500, 40))
    east.process.terminate()
    eventually(lambda: "draining" in east.log.read_text())
    east.quota.Commit(commit(quick, 10))
    assert east.process.wait(30) == 0
    assert standing(fleet.authority, account) == (FUNDS - 10, 540, FUNDS - 550)
    assert fleet.node("east").state == node_pb2.NODE_STATE_STOPPED
    assert refusal_of(west.quota.Commit, commit(video, 450)).reason == "NODE_UNREACHABLE"

    assert fleet.authority.cli_json("node", "retire", "east")["adopted_reservations"] == 2
    fleet.authority.kill()
    fleet.start_authority()
    await_link(west, account)
    assert standing(west, account) == (FUNDS - 10, 540, FUNDS - 550)
    first = west.quota.Commit(commit(video, 450))
    assert (first.charged_quota, first.adjustment_quota) == (450, -50)
    assert west.quota.Commit(commit(video, 450)) == first
    assert west.quota.Release(release(unwanted)).released_quota == 40
    assert refusal_of(west.quota.Commit, commit(quick, 10)).reason == "ALREADY_SETTLED"
    assert standing(west, account) == (FUNDS - 460, 0, FUNDS - 460)
    assert "retire node" in fleet.authority.cli("changes").stdout
    assert fleet.authority.cli_json("node", "retire", "east")["adopted_reservations"] == 0
    assert "is retired for good" in fleet.authority.cli("node", "drain", "east", "--undo", status=1).stderr
    assert "give the authority's" in west.cli("node", "list", status=1).stderr


def test_a_lost_disk_costs_only_what_was_not_reported(fleet):
    east = fleet.sidecar("east")
    account = leased_account(fleet, east)
    reported = report_a_charge_and_a_hold(fleet, east, account, charged=100, held=20)
    fleet.link.cut()
    spend(east, account, 3000)
    unreported = east.quota.Reserve(reserve(account, 5))
    east.kill()
    shutil.rmtree(east.data)
    eventually(lambda: fleet.node("east").state == node_pb2.NODE_STATE_UNREACHABLE)
    leased = fleet.node("east").leased_quota
    assert fleet.authority.cli_json("node", "retire", "east")["freed_quota"] == leased - 20

    fleet.link.heal()
    east = fleet.sidecar("east")
    assert east.quota.Commit(commit(reported, 20)).charged_quota == 20
    assert "book its usage with Charge" in refusal_of(east.quota.Commit, commit(unreported, 5)).message
    assert standing(east, account) == (FUNDS - 120, 0, FUNDS - 120)


def test_a_retired_node_that_returns_is_booked_once_and_stops(fleet):
    east = fleet.sidecar("east")
    account = leased_account(fleet, east)
    twice = report_a_charge_and_a_hold(fleet, east, account, charged=100, held=20)
    fleet.link.cut()
    spend(east, account, 300)
    east.quota.Commit(commit(twice, 20))
    eventually(lambda: fleet.node("east").state == node_pb2.NODE_STATE_UNREACHABLE)
    fleet.authority.cli("node", "retire", "east")
    fleet.authority.quota.Commit(commit(twice, 20))
    fleet.link.heal()
    assert east.process.wait(30) == 1
    assert "this node is retired" in east.log.read_text()
    assert standing(fleet.authority, account) == (FUNDS - 420, 0, FUNDS - 420)


def test_a_restored_authority_gets_the_receipts_again_from_an_archive_too_and_shows_the_gap(fleet, tmp_path):
    east = fleet.sidecar("east")
    account = leased_account(fleet, east)
    spend(east, account, 1)
    fleet.authority.cli("backup", tmp_path / "backup")
    spend(east, account, 20)
    spend(east, leased_account(fleet, east, "newer"), 300)
    fleet.await_balance("newer", FUNDS - 300)
    fleet.authority.kill()
    east.kill()
    east.cli("archive", "--before", datetime.now(UTC).isoformat())
    fleet.start_authority()
    east = fleet.sidecar("east")
    eventually(lambda: "are out of the journal" in east.log.read_text())
    fleet.authority.kill()
    run_cli("restore", tmp_path / "backup", "--data", tmp_path / "restored")
    shutil.copy(fleet.authority.data / "gateway.token", tmp_path / "restored")
    fleet.start_authority("restored")
    eventually(lambda: standing(fleet.authority, account) == (FUNDS - 21, 0, FUNDS - 21))
    assert fleet.node("east").unbooked_quota == 300
    assert refusal_of(east.quota.Reserve, reserve("newer")).reason == "UNKNOWN_ACCOUNT"
    spend(east, leased_account(fleet, east, "newer"), 4000)
    fleet.await_balance("newer", FUNDS - 4000)


def test_a_data_directory_is_refused_in_the_wrong_role_for_another_authority_or_when_stale(fleet, tmp_path):
    east, listen = fleet.sidecar("east"), ("--listen", "127.0.0.1:0")
    east.kill()
    shutil.copytree(east.data, tmp_path / "stale")
    east = fleet.sidecar("east")
    spend(east, leased_account(fleet, east), 5)
    fleet.await_balance("alice", FUNDS - 5)
    east.kill()
    stale = run_cli("serve", *listen, "--data", tmp_path / "stale", *fleet.sidecar_flags("east"), status=1)
    assert "is a copy, or was restored" in stale.stderr
    assert "needs --upstream" in east.cli("serve", *listen, status=1).stderr
    first = fleet.authority
    first.kill()
    assert "an authority's data directory" in first.cli("serve", *listen, *fleet.sidecar_flags("x"), status=1).stderr
    fleet.start_authority("another")
    assert "belongs to another authority" in east.cli("serve", *listen, *fleet.sidecar_flags("east"), status=1).stderr
