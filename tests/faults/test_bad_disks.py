"""Failed writes and syncs, and a disk that runs low or full."""

import contextlib
from datetime import UTC, datetime
from errno import EIO, ENOSPC

import grpc
import pytest

from quotad.daemon.periodic import EXIT_FAILED
from quotad.store.space import RESERVE_BYTES
from quotad.v1.quota_pb2 import BatchRequest, ChargeRequest, CommitRequest, ReleaseRequest, ReserveRequest
from tests.faults.disk import SYNC, WRITE
from tests.faults.traffic import Traffic, wait_for
from tests.support.calls import commit, reserve
from tests.support.daemon import refusal_of, run_cli, running
from tests.support.fleet import Fleet, lease

MB = 1 << 20
RESERVE = ReserveRequest(account="ann", model="gpt-4o", estimate={"input_tokens": 1000})
BULKY_TAGS = {f"tag-{index}": "x" * 250 for index in range(32)}


def charge(request_id):
    return ChargeRequest(request_id=request_id, account="ann", flat={"quota": 7, "label": "fee"})


@pytest.mark.parametrize(
    ("listener", "calls", "name", "error"),
    [("native", SYNC, ".segment", EIO), ("grpcio", SYNC, ".segment", EIO), ("native", WRITE, ".segment", ENOSPC)],
)
def test_a_call_whose_write_fails_is_never_answered(disk, listener, calls, name, error):
    with running("--listener", listener, data=disk.data) as daemon:
        daemon.create("ann", 100)
        disk.arm(calls, name, error)
        with pytest.raises(grpc.RpcError) as caught:
            daemon.quota.Charge(charge("one"))
        assert caught.value.code() == grpc.StatusCode.UNAVAILABLE
        assert daemon.process.wait(60) == EXIT_FAILED
        assert "journal: cannot write records" in daemon.log.read_text()
    with running(data=disk.data) as daemon:
        assert daemon.quota.Charge(charge("one")).available_quota == 93


def test_each_failure_under_load_stops_the_daemon_and_loses_nothing(disk):
    faults = [
        lambda: disk.arm(WRITE, "journal.position", EIO),
        lambda: disk.arm(SYNC, ".segment", EIO),
    ]
    traffic = None
    for fault in faults:
        with running(data=disk.data) as daemon:
            traffic = traffic or Traffic(daemon)
            traffic.check(daemon)
            with traffic.flowing(daemon):
                traffic.wait_for_answers(100)
                fault()
                assert daemon.process.wait(60) == EXIT_FAILED
    with running(data=disk.data) as daemon:
        traffic.check(daemon)


def test_a_full_disk_stops_the_daemon_and_it_starts_again_once_there_is_room(disk):
    answers = []
    with running(data=disk.data) as daemon:
        daemon.create("ann", 10**9)
        holds = [daemon.quota.Reserve(RESERVE).reservation_id for _ in range(50)]
        commits = [CommitRequest(reservation_id=id, usage=RESERVE.estimate, tags=BULKY_TAGS) for id in holds]
        disk.control.free_bytes = 50_000
        with pytest.raises(grpc.RpcError):
            answers.extend(map(daemon.quota.Commit, commits))
        assert answers and daemon.process.wait(60) == EXIT_FAILED
    disk.control.free_bytes = 0
    refused = run_cli("serve", "--data", disk.data, "--listen", "127.0.0.1:0", "--http", "off", status=EXIT_FAILED)
    assert "journal" in refused.stderr
    disk.control.free_bytes = -1
    with running(data=disk.data) as daemon:
        assert list(map(daemon.quota.Commit, commits))[: len(answers)] == answers
        assert daemon.balance("ann").balance_quota == 10**9 - 50 * answers[0].charged_quota


def test_a_low_disk_refuses_new_work_alone_and_recovers(disk):
    with running("--snapshot-every", 50, data=disk.data) as daemon:
        daemon.create("ann", 10**9)
        holds = [daemon.quota.Reserve(RESERVE).reservation_id for _ in range(2)]
        first = daemon.quota.Charge(charge("early"))

        disk.control.free_bytes = 150 * MB  # Enough to serve, and not for a snapshot.
        daemon.quota.Batch(BatchRequest(operations=[{"charge": charge(f"many-{index}")} for index in range(50)]))
        wait_for(lambda: "No space left" in daemon.log.read_text())
        wait_for(lambda: not list(disk.data.glob("snapshot*")))

        disk.control.free_bytes = 100 * MB
        wait_for(lambda: "Reserves and Charges are refused" in daemon.log.read_text())
        for method, request in ((daemon.quota.Reserve, RESERVE), (daemon.quota.Charge, charge("late"))):
            refusal = refusal_of(method, request)
            assert (refusal.code, refusal.message) == (grpc.StatusCode.UNAVAILABLE, "the daemon's disk is nearly full")
        assert daemon.quota.Charge(charge("early")) == first
        assert daemon.quota.Commit(CommitRequest(reservation_id=holds[0], usage=RESERVE.estimate)).charged_quota > 0
        assert daemon.quota.Release(ReleaseRequest(reservation_id=holds[1])).released_quota > 0

        disk.control.free_bytes = 200 * MB
        wait_for(lambda: "served again" in daemon.log.read_text())
        assert daemon.quota.Reserve(RESERVE).held_quota > 0


def test_archiving_to_another_disk_works_with_no_room_at_all(disk, tmp_path):
    with running(data=disk.data) as daemon:
        daemon.create("ann", 10**9)
        hold = daemon.quota.Reserve(RESERVE)
        for _ in range(10):
            held = daemon.quota.Batch(BatchRequest(operations=[{"reserve": RESERVE}] * 100)).results
            commits = [{"reservation_id": each.reserve.reservation_id, "usage": RESERVE.estimate} for each in held]
            daemon.quota.Batch(BatchRequest(operations=[{"commit": {**each, "tags": BULKY_TAGS}} for each in commits]))
        balance = daemon.balance("ann")
        disk.control.free_bytes = 1000 * MB
        wait_for((disk.data / "reserve").exists)
        daemon.kill()
    disk.control.free_bytes = 0
    run_cli("serve", "--data", disk.data, "--listen", "127.0.0.1:0", "--http", "off", status=EXIT_FAILED)
    run_cli("archive", "--data", disk.data, "--before", datetime.now(UTC).isoformat(), "--to", tmp_path / "other")
    assert disk.control.free_bytes > RESERVE_BYTES + 7 * MB
    assert not (disk.data / "checkpoint").is_symlink() and len(list((tmp_path / "other").iterdir())) == 1
    with running(data=disk.data) as daemon:
        assert daemon.balance("ann") == balance
        daemon.quota.Commit(CommitRequest(reservation_id=hold.reservation_id, usage=RESERVE.estimate))
        daemon.cli("audit", "--archives", tmp_path / "other")


def test_sidecars_get_no_leases_from_a_low_disk_and_keep_their_reports_from_a_spent_one(disk, tmp_path):
    with contextlib.ExitStack() as stack:
        fleet = Fleet(stack, tmp_path, ())
        fleet.authority.kill()
        fleet.start_authority(disk.data)
        authority, sidecar = fleet.authority, fleet.sidecar("east")
        for account in ("ann", "bob"):
            authority.create(account, 1000)
        lease(sidecar, "ann")
        first, second = (sidecar.quota.Reserve(reserve("ann", 1)) for _ in range(2))

        disk.control.free_bytes = 90 * MB
        wait_for(lambda: "are refused" in authority.log.read_text())
        for _ in range(20):
            assert refusal_of(sidecar.quota.Reserve, reserve("bob", 1)).message == "the daemon's disk is nearly full"
        sidecar.quota.Commit(commit(first, 1))
        fleet.await_balance("ann", 999)
        assert authority.balance("bob").held_quota == 0

        disk.control.free_bytes = 50 * MB
        wait_for(lambda: "no room for reports" in sidecar.log.read_text())
        sidecar.quota.Commit(commit(second, 1))
        assert authority.balance("ann").balance_quota == 999
        disk.control.free_bytes = -1
        fleet.await_balance("ann", 998)
