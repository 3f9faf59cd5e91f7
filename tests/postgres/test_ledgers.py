"""Starting on the right database and on wrong ones, moving in, archiving, and formats."""

import contextlib
from datetime import UTC, datetime

import pytest
from click.testing import CliRunner

from quotad.backup import move
from quotad.backup.archive import archive_before
from quotad.cli import main
from quotad.daemon.settings import StartError
from quotad.store import formats
from quotad.store.directory import DataDirectory
from quotad.store.errors import StoreError
from quotad.store.postgres.url import describe, parameters_of, without_secrets
from quotad.store.readers import open_reader
from quotad.store.store import Store
from quotad.v1.admin_pb2 import RefundRequest
from tests.store.books import NEVER_MS, START_MS, recovered, write_books
from tests.support.calls import charge, commit, eventually, release, reserve, standing
from tests.support.daemon import run_cli, running
from tests.support.history import listed, statement
from tests.support.postgres import WAIT_S, logged


def invoke(*arguments, status=0):
    done = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
    assert done.exit_code == status, done.output
    return done.output


def test_an_empty_directory_recovers_everything_even_after_an_archive(cluster, postgres, schema, tmp_path):
    first = cluster.start("first", "--takeover-after", "10m")
    first.create("alice", 1000)
    charged, hold = first.quota.Charge(charge("alice", "once")), first.quota.Reserve(reserve("alice", 50))
    first.cli("archive", "--before", datetime.now(UTC).isoformat(), "--store", cluster.url)
    assert postgres.sql("SELECT archived_through FROM quotad_ledger", schema)[0][0] > 0
    later = first.quota.Charge(charge("alice", "later"))
    first.process.terminate()
    assert first.process.wait(WAIT_S) == 0

    second = cluster.start("second", "--history", "eager")
    assert second.token == ""  # Its calls carry the first one's.
    assert standing(second, "alice") == (800, 50, 750)
    assert second.quota.Charge(charge("alice", "once")) == charged
    committed = second.quota.Commit(commit(hold, 30))
    assert {receipt.receipt_id for receipt in listed(second)} == {later.receipt_id, committed.receipt_id}

    place = "--data", second.data, "--store", cluster.url
    assert "The books balance" in invoke("audit", *place, "--archives", first.data / "archives")
    invoke("backup", tmp_path / "backup", *place)
    assert "Charges: 2. The books balance" in invoke("restore", tmp_path / "backup", "--data", tmp_path / "restored")
    assert "Give the whole URL with --store" in invoke("audit", "--data", second.data, status=1)
    files = [path for name in ("first", "second") for path in (tmp_path / name).rglob("*") if path.is_file()]
    assert not [path for path in files if postgres.password.encode() in path.read_bytes()]


def test_a_wrong_database_is_named_and_its_password_is_not(cluster, postgres, tmp_path):
    cluster.start("first").kill()
    empty, secret = postgres.new_schema(), postgres.password
    for data, url, complaint in [
        ("new", cluster.url.replace(secret, f"{secret}x"), "password authentication failed"),
        ("new", cluster.url.replace("/postgres?", "/absent?"), 'database "absent" does not exist'),
        ("new", f"postgresql://quotad:{secret}@/ledger?host={tmp_path}", "cannot connect to the database"),
        ("new", postgres.url("public"), "permission denied"),
        ("first", postgres.url(empty), "holds no ledger, and"),
        ("first", "", "Serve it with --store"),
    ]:
        done = run_cli("serve", "--data", tmp_path / data, "--listen", "127.0.0.1:0", "--store", url, status=1)
        assert complaint in done.stderr and secret not in done.stderr + done.stdout
    assert postgres.sql("SELECT to_regclass('quotad_ledger')", empty) == [(None,)]


@pytest.mark.parametrize(
    "url",
    [
        "mysql://ann:hunter2@db/ledger",
        "host=db password=hunter2",
        "postgresql://ann:hunter2%zz@db/ledger",
        "postgresql://ann:my@hunter2@db/ledger",
        "postgresql://ann:hunter2/x@db/ledger",
        "postgresql://ann:12/hunter2@db/ledger",
        "postgresql://ann:hunter2",
        "postgresql://db/ledger?password=my&hunter2",
        "postgresql://ann:hunter2@[::1/ledger",
    ],
)
def test_a_malformed_url_is_not_repeated(url):
    with pytest.raises(StoreError, match="is not a URL") as caught:
        describe(url)
    assert "hunter2" not in str(caught.value)


def test_what_is_kept_of_a_url_is_all_but_its_secrets():
    url = "postgresql://ann:p%40ss@one:1,[::1]:2/my%20db?sslpassword=key&options=-csearch_path%3Dq&sslmode=require"
    kept = {name: value for name, value in parameters_of(url).items() if "password" not in name}
    assert parameters_of(without_secrets(url)) == kept and len(kept) == 6


def test_a_sqlite_ledger_moves_whole_and_is_then_served_from_nowhere_else(cluster, tmp_path):
    directory = write_books(tmp_path / "data", crashed=True)
    archive_before(directory, START_MS + 5000, directory.archives)
    with running(data=directory.path) as before:
        hold = before.quota.Reserve(reserve("key", model="gpt-4o"))
        cluster.token, balances = before.token, standing(before, "ann")
        assert "another quotad is using" in before.cli("store", "move", "--store", cluster.url, status=1).stderr
    with pytest.raises(StartError, match="quotad store move"):
        cluster.start("data")

    assert "The books balance" in run_cli("store", "move", "--data", directory.path, "--store", cluster.url).stdout
    with pytest.raises(StoreError, match="is in PostgreSQL"):
        Store(directory)
    after = cluster.start("elsewhere")
    assert standing(after, "ann") == balances
    assert after.quota.Commit(commit(hold)).charged_quota == hold.held_quota
    cluster.start("data")

    other = write_books(tmp_path / "other")
    state = recovered(other)
    assert "already holds a ledger" in invoke("store", "move", "--data", other.path, "--store", cluster.url, status=1)
    assert recovered(other) == state


@pytest.mark.parametrize("committed", [False, True])
def test_a_move_that_is_cut_short_is_finished_by_the_next(cluster, tmp_path, monkeypatch, committed):
    directory = write_books(tmp_path / "data")
    archive_before(directory, NEVER_MS, directory.archives)
    copy = move._copy

    def dying(directory, source, connection, watch):
        copy(directory, source, connection, watch)
        if committed:
            connection.run_script("COMMIT")
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(move, "_copy", dying)
        move.move_to_postgres(directory, cluster.url)
    with pytest.raises(StoreError, match="store move` again"):
        Store(directory)
    invoke("store", "move", "--data", directory.path, "--store", cluster.url)
    assert not directory.journal.exists()
    place = "--data", directory.path, "--store", cluster.url
    assert "Charges: 190. The books balance" in invoke("audit", *place, "--archives", directory.archives)


@contextlib.contextmanager
def a_newer_quotad():
    formats.FORMATS.append(3)
    try:
        yield
    finally:
        formats.FORMATS.pop()


def test_the_format_changes_only_by_command_and_once_every_authority_knows_it(cluster, postgres, schema):
    old = cluster.start("old", "--takeover-after", "10m")
    place = "--data", old.data, "--store", cluster.url
    assert "which is the newest" in invoke("store", "upgrade", *place)
    with a_newer_quotad():
        invoke("audit", *place)
        old.kill()
        postgres.sql("UPDATE quotad_authorities SET seen = now() + interval '1 hour'", schema)
        assert "cannot read format 3" in invoke("store", "upgrade", *place, status=1)
    assert "is of format 2" in invoke("store", "status", *place)

    postgres.sql("DELETE FROM quotad_authorities", schema)
    with a_newer_quotad():
        assert "is now of format 3" in invoke("store", "upgrade", *place)
    with pytest.raises(StartError, match="is of format 3, and this quotad reads format 1 and 2"):
        cluster.start("old")


def test_nothing_is_compacted_or_archived_until_the_store_is_upgraded(cluster, postgres, schema):
    def rows():
        return postgres.sql("SELECT count(*) FROM quotad_journal", schema)[0][0]

    cluster.start("first").process.terminate()
    postgres.sql("UPDATE quotad_ledger SET format = 1", schema)
    active = cluster.start("second", "--takeover-after", "10m", "--retain", "1000d")
    standby, place = cluster.start("third"), ("--data", active.data, "--store", cluster.url)
    active.create("alice", 10**6)
    receipts = [active.quota.Charge(charge("alice", str(number))) for number in range(50)]
    assert "quotad store upgrade" in invoke("archive", "--before", "2020-01-01", *place, status=1)
    assert rows() > 50

    assert "is now of format 2" in invoke("store", "upgrade", *place)
    eventually(lambda: rows() < 10, WAIT_S)
    active.process.terminate()
    logged(standby, "serving on")
    standby.admin.Refund(RefundRequest(id="r", receipt_id=receipts[0].receipt_id))
    assert "Charges: 50. The books balance" in invoke("audit", *place)


def test_retention_reaches_the_database_and_a_standbys_history(cluster):
    flags = "--takeover-after", "10m", "--retain", "2s", "--charge-id-ttl", "1s"
    active, standby = cluster.start("first", *flags), cluster.start("second", *flags, "--history", "eager")
    active.create("alice", 1000)
    old = active.quota.Commit(commit(active.quota.Reserve(reserve("alice", 50)), 30))

    def is_deleted():
        active.quota.Release(release(active.quota.Reserve(reserve("alice", 1))))
        with contextlib.closing(open_reader(DataDirectory(active.data, cluster.url))) as journal:
            return journal.horizon().through > int(old.receipt_id.rpartition("-")[2], 16)

    eventually(is_deleted, WAIT_S)
    active.process.terminate()
    logged(standby, "serving on")
    eventually(lambda: not listed(standby), WAIT_S)
    assert statement(standby, "alice").closing_quota == 970
    assert "The books balance" in invoke("audit", "--data", standby.data, "--store", cluster.url)
