"""The child's life beside its daemon. These read /proc, so they need Linux."""

import contextlib
import os
import shutil
import signal
import sys
from pathlib import Path

import pytest

from quotad.history.follower import Follower
from quotad.store.directory import DataDirectory
from quotad.store.readers import open_reader
from quotad.v1 import quota_pb2
from quotad.v1.history_pb2 import ListReceiptsRequest
from tests.support.calls import charge, eventually
from tests.support.daemon import refusal_of, running
from tests.support.history import caught_up, child_pid, found, listed, past, report, with_history

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
THEN = "2025-01-01T00:00Z"


def request_ids(daemon):
    return [receipt.request_id for receipt in listed(daemon)][::-1]


def has_ended(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] == "Z"
    except (FileNotFoundError, ProcessLookupError):
        return True


def test_it_catches_up_after_being_killed_in_traffic(tmp_path):
    with with_history(tmp_path) as daemon:
        daemon.create("acme", 10**9)
        for round in range(3):
            pid = child_pid(caught_up(daemon))
            charges = [{"charge": charge("acme", f"{round}-{number}")} for number in range(3000)]
            daemon.quota.Batch(quota_pb2.BatchRequest(operations=charges))
            asking = daemon.admin.ListReceipts.future(ListReceiptsRequest())
            os.kill(pid, signal.SIGKILL)
            assert asking.result().receipts
            eventually(lambda pid=pid: child_pid(daemon) != pid)
        total = report(daemon).total
        assert (total.charges, total.charged_quota) == (9000, 10**9 - daemon.balance("acme").balance_quota)
        assert "rebuilding" not in daemon.log.read_text()


def test_billing_never_waits_for_it(tmp_path):
    with with_history(tmp_path) as daemon:
        daemon.create("acme", 10**9)
        os.kill(child_pid(caught_up(daemon)), signal.SIGSTOP)
        asking = daemon.admin.ListReceipts.future(ListReceiptsRequest())
        for number in range(200):
            daemon.quota.Charge(charge("acme", str(number)), timeout=30)
        assert not asking.done()
        os.kill(child_pid(daemon), signal.SIGCONT)
        assert len(listed(daemon)) == 200
        assert "duckdb" not in Path(f"/proc/{daemon.process.pid}/maps").read_text()
        assert "duckdb" in Path(f"/proc/{child_pid(daemon)}/maps").read_text()


def test_it_dies_with_its_daemon_and_carries_on_with_the_next(tmp_path):
    with with_history(tmp_path) as daemon:
        seen = daemon.quota.Charge(charge(daemon.create("acme", 1000), "seen")).receipt_id
        pid = child_pid(caught_up(daemon))
        daemon.quota.Charge(charge("acme", "unseen"))
        daemon.kill()
        eventually(lambda: has_ended(pid))
    with with_history(tmp_path) as daemon:
        new = daemon.quota.Charge(charge("acme", "new")).receipt_id
        assert request_ids(daemon) == ["seen", "unseen", "new"]
        assert [found(daemon, name).receipt_id for name in ("seen", "new")] == [seen, new]
        assert "rebuilding" not in daemon.log.read_text()
        pid = child_pid(daemon)
    assert has_ended(pid)


@pytest.mark.parametrize("new_charges", [0, 9])
def test_it_notices_a_restored_journal(tmp_path, new_charges):
    data, saved = tmp_path / "data", tmp_path / "saved"
    with past(tmp_path, THEN) as books:
        books.create(THEN, "acme", opening_quota=10**6)
        books.charge(THEN, charge("acme", "kept"))
    shutil.copytree(data, saved)
    with with_history(tmp_path) as daemon:
        for number in range(6):
            daemon.quota.Charge(charge("acme", f"lost {number}"))
        caught_up(daemon)
    (data / "history").rename(saved / "history")
    shutil.rmtree(data)
    saved.rename(data)
    names = [f"new {number}" for number in range(new_charges)]
    with with_history(tmp_path, "--history", "off") as daemon:
        for name in names:
            daemon.quota.Charge(charge("acme", name))
    with with_history(tmp_path) as daemon:
        assert request_ids(daemon) == ["kept", *names]
        assert "restored or replaced" in daemon.log.read_text()


def test_it_is_rebuilt_on_request_and_after_damage(tmp_path):
    file = tmp_path / "data/history/history.duckdb"
    with with_history(tmp_path) as daemon:
        daemon.quota.Charge(charge(daemon.create("acme", 1000), "r"))
        before = found(daemon, "r")
        assert file.stat().st_mode & 0o077 == 0
        with file.open() as old:
            daemon.cli("history", "rebuild")
            assert found(daemon, "r") == before
            assert os.fstat(old.fileno()).st_nlink == 0
        assert "up to date" in daemon.cli("history", "status").stdout
    file.write_bytes(b"damaged" * 5000)
    with with_history(tmp_path) as daemon:
        assert found(daemon, "r") == before


def test_it_takes_in_nothing_past_what_is_durable_or_onto_a_low_disk(tmp_path):
    with past(tmp_path, THEN) as books:
        books.create(THEN, "acme", opening_quota=1000)
        books.charge(THEN, charge("acme", "durable"))
        books.charge(THEN, charge("acme", "only visible"))
    directory = DataDirectory(tmp_path / "data")
    with contextlib.closing(open_reader(directory)) as journal:
        follower = Follower(directory, journal, journal.last - 1, 256, rebuild=False)
        with contextlib.closing(follower.database), follower.database.cursor() as cursor:
            follower.take_in(journal.last - 1, keep_free_mb=2**40)
            assert follower.database.sequence == 0
            follower.take_in(journal.last - 1)
            assert cursor.execute("SELECT request_id FROM receipts").fetchall() == [("durable",)]


def test_by_default_it_copies_in_bulk_with_spare_cpu_time_and_answers_without(tmp_path):
    with past(tmp_path, THEN) as books:
        books.create(THEN, "acme", opening_quota=10**9)
        books.charge(THEN, *(charge("acme", str(number)) for number in range(3000)))
    with running("--history", "on", data=tmp_path / "data") as daemon:
        pid = child_pid(daemon)
        daemon.cli("history", "status")
        policies = [os.sched_getscheduler(int(thread.name)) for thread in Path(f"/proc/{pid}/task").iterdir()]
        assert (os.sched_getscheduler(pid), policies.count(os.SCHED_IDLE)) == (os.SCHED_OTHER, 1)


def test_it_can_be_turned_off():
    with running("--history", "off") as daemon:
        assert refusal_of(daemon.admin.ListReceipts, ListReceiptsRequest()).reason == "HISTORY_OFF"
        assert "--history off" in daemon.cli("usage", status=1).stderr
        assert not (daemon.data / "history").exists()
