"""Archives and backups, and what reads old records afterwards."""

import contextlib
import random
import shutil
from datetime import UTC, datetime

import pytest

from quotad.audit.audit import audit_directory
from quotad.backup.archive import archive_before
from quotad.backup.backup import back_up
from quotad.backup.restore import restore
from quotad.ledger.ledger import record_in
from quotad.store.archives import WithArchives
from quotad.store.directory import DataDirectory
from quotad.store.errors import StoreError
from quotad.store.journal import read_record
from quotad.store.readers import open_reader
from quotad.v1 import admin_pb2, quota_pb2
from tests.store.books import (
    NEVER_MS,
    START_MS,
    contents_of,
    flipped,
    journal_bytes,
    open_books,
    recovered,
    truncated,
    write_books,
)
from tests.support.daemon import refusal_of, run_cli, running


@pytest.fixture
def directory(tmp_path):
    return write_books(tmp_path / "data")


def archive(directory, before_ms):
    return archive_before(directory, before_ms, directory.archives)


@pytest.mark.parametrize("seconds", [4, 65, 1000], ids=["before the snapshot", "after it", "everything"])
def test_archiving_changes_neither_the_state_nor_the_books(directory, seconds):
    state, whole = recovered(directory), audit_directory(directory)
    done = archive(directory, START_MS + 1000 * seconds)
    assert recovered(directory) == state
    report = audit_directory(directory)
    assert (report.faults, report.checkpoint) == ([], done.through)
    assert report.totals["opening"] - report.totals["charges"] == whole.totals["balance"]
    assert audit_directory(directory, archives=[done.file]) == whole


def test_only_older_records_move(directory):
    assert archive(directory, START_MS).file is None
    archive(directory, START_MS + 1000)
    assert archive(directory, START_MS + 1001).records == 20
    assert archive(directory, START_MS + 1001).records == 0


def test_audit_needs_every_archive_and_only_its_own(directory, tmp_path):
    first, second, third = (archive(directory, START_MS + 1000 * seconds).file for seconds in (3, 6, 9))
    assert not audit_directory(directory, archives=[third, first, second, first]).faults
    with pytest.raises(StoreError, match="no archive holds records"):
        audit_directory(directory, archives=[first, third])
    with pytest.raises(StoreError, match="have been archived"):
        audit_directory(directory, archives=[first, second])
    with pytest.raises(StoreError, match="not from this journal"):
        audit_directory(directory, archives=[archive(write_books(tmp_path / "other"), START_MS + 9000).file])


def test_a_follower_reads_on_through_the_archives(directory):
    with contextlib.closing(WithArchives(open_reader(directory), directory.archives)) as journal:
        whole, read = list(journal.blocks(0)), []
        for seconds in (3, 6, 65):
            archive(directory, START_MS + 1000 * seconds)
        for _ in whole:
            read.append(next(journal.blocks(read[-1].last if read else 0)))
        assert read == whole == list(journal.blocks(0))
        for block in whole:
            assert read_record(journal, block.first) == record_in(block.records, 0)
        shutil.rmtree(directory.archives)
        with pytest.raises(StoreError, match="Put the archives in"):
            list(journal.blocks(0))


def test_the_journal_shrinks_whether_or_not_its_daemon_runs(tmp_path):
    directory = DataDirectory(tmp_path)
    with open_books(tmp_path) as books:
        books.cycles(40, size=100)
        before = journal_bytes(directory)
        assert archive(directory, NEVER_MS).daemon_deletes
        books.keep_house()
        assert journal_bytes(directory) < before / 4
        books.cycles(40, size=50)
    assert not archive(directory, NEVER_MS).daemon_deletes
    assert journal_bytes(directory) < before / 4


def test_archived_records_are_refused_and_the_daemon_carries_on(tmp_path):
    charge = quota_pb2.ChargeRequest(request_id="a", account="ann", model="gpt-4o", usage={"input_tokens": 1000})
    itemised = quota_pb2.ChargeRequest(itemise=True)
    itemised.MergeFrom(charge)
    with running(data=tmp_path) as daemon:
        daemon.create("ann", 10_000, low_balance_quota=9_000)
        hold = daemon.quota.Reserve(quota_pb2.ReserveRequest(account="ann", model="gpt-4o", estimate=charge.usage))
        settled = daemon.quota.Commit(quota_pb2.CommitRequest(reservation_id=hold.reservation_id, usage=charge.usage))
        first = daemon.quota.Charge(charge)
        old = daemon.admin.GetPrices(admin_pb2.GetPricesRequest())
        daemon.admin.SetPrices(
            admin_pb2.SetPricesRequest(document=old.document.replace(b"gpt-4o-mini", b"gpt-4o-minj"), base_version=1)
        )
    run_cli("archive", "--data", tmp_path, "--before", datetime.now(UTC).isoformat())

    def alerts_after(sequence):
        return list(daemon.admin.WatchAlerts(admin_pb2.WatchAlertsRequest(after_sequence=sequence, past_only=True)))

    with running("--history", "eager", data=tmp_path) as daemon:
        refund = admin_pb2.RefundRequest(id="r", receipt_id=settled.receipt_id)
        assert refusal_of(daemon.admin.Refund, refund).reason == "RECORD_ARCHIVED"
        assert len(alerts_after(1)) == 1
        batch = quota_pb2.BatchRequest(operations=[{"charge": itemised}, {"charge": charge}])
        explained, repeated = daemon.quota.Batch(batch).results
        # A Charge's record stays for as long as it can be retried.
        assert (explained.charge.itemisation.quota, repeated.charge) == (first.charged_quota, first)
        assert daemon.admin.GetPrices(admin_pb2.GetPricesRequest(version=1)) == old
        assert settled.receipt_id in daemon.cli("log", "--json").stdout  # History has read it from the archive.


@pytest.mark.parametrize(("seconds", "at_hand"), [(0, True), (65, True), (65, False), (1000, False)])
def test_a_backup_restores_the_same_state_and_the_archives_at_hand(directory, tmp_path, seconds, at_hand):
    whole, done = audit_directory(directory), archive_before(directory, START_MS + 1000 * seconds, tmp_path / "old")
    if not at_hand:
        shutil.rmtree(directory.archives)
    restored, expected = DataDirectory(tmp_path / "restored"), whole if at_hand else audit_directory(directory)
    assert back_up(directory, tmp_path / "backup") == restore(tmp_path / "backup", restored) == expected
    assert recovered(restored) == recovered(directory)
    assert audit_directory(restored, archives=[done.file] if done.file else []) == whole


def test_backup_and_restore_overwrite_nothing(directory, tmp_path):
    back_up(directory, tmp_path / "backup")
    before = contents_of(directory)
    with pytest.raises(StoreError, match="already exists"):
        back_up(directory, directory.journal)
    with pytest.raises(StoreError, match="is not empty"):
        restore(tmp_path / "backup", directory)
    assert contents_of(directory) == before


@pytest.mark.parametrize("damage", [flipped, truncated])
def test_a_damaged_backup_or_archive_is_refused(directory, tmp_path, damage):
    archived, backup, bad = archive(directory, START_MS + 4000).file, tmp_path / "backup", tmp_path / "bad"
    back_up(directory, backup)
    chance, restored = random.Random(1), DataDirectory(tmp_path / "restored")
    for _ in range(20):
        bad.write_bytes(damage(backup.read_bytes(), chance))
        with pytest.raises(StoreError, match=f"^{bad}: "):
            restore(bad, restored)
        assert not list(restored.path.glob("*"))
        bad.write_bytes(damage(archived.read_bytes(), chance))
        with pytest.raises(StoreError, match=f"^{bad}: "):
            audit_directory(directory, archives=[bad])
