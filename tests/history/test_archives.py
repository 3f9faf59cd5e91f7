"""History, once old records have been moved out of the journal."""

import contextlib
import shutil

import pytest

from quotad.history.follower import Follower
from quotad.store.directory import DataDirectory
from quotad.store.readers import open_reader
from tests.support.calls import charge
from tests.support.daemon import run_cli
from tests.support.history import found, listed, past, statement, with_history

JANUARY, FEBRUARY, MARCH = (f"2025-0{month}-15T00:00Z" for month in (1, 2, 3))


def follow(directory):
    with contextlib.closing(open_reader(directory)) as journal:
        follower = Follower(directory, journal, journal.last, 256, rebuild=False)
        follower.take_in(journal.last)
        follower.database.close()


@pytest.fixture
def archived(tmp_path):
    """History has seen January. January and February are each in an archive. Gives February's receipt id."""
    directory = DataDirectory(tmp_path / "data")
    with past(tmp_path, JANUARY) as books:
        books.create(JANUARY, "acme", opening_quota=1000)
        books.charge(JANUARY, charge("acme", "january", 1))
    follow(directory)
    with past(tmp_path, FEBRUARY) as books:
        books.create(FEBRUARY, "key", parent="acme")
        [february] = books.charge(FEBRUARY, charge("key", "february", 20))
        books.charge(MARCH, charge("key", "march", 300))
    for before in ("2025-02-01", "2025-03-01"):
        run_cli("archive", "--before", before, "--data", directory.path, "--to", tmp_path / "elsewhere")
    return february.receipt_id


def request_ids(daemon):
    return [receipt.request_id for receipt in listed(daemon)][::-1]


def test_it_reads_what_it_missed_from_the_archives_and_is_rebuilt_from_them(tmp_path, archived):
    with with_history(tmp_path) as daemon:
        assert request_ids(daemon) == ["january", "february", "march"]
        assert "rebuilding" not in daemon.log.read_text()
        daemon.cli("history", "rebuild")
        assert request_ids(daemon) == ["january", "february", "march"]
        assert found(daemon, archived).itemisation.quota == 20
        assert statement(daemon, "acme").status.missing_records == 0
        assert len(list(daemon.data.glob("history.old-*/history.duckdb"))) == 1
        daemon.cli("prices", "set", "unit", "model_ratio=0.5")
        summary = daemon.cli_json("reprice", "unit", "--since", "2025-01", "--apply")
        # February's block is the checkpoint's anchor, so it is still in the journal.
        assert (summary["refunded_quota"], summary["skipped"]) == (160, {"it has been archived": 1})


@pytest.mark.parametrize(
    ("gone", "seen", "carried"),
    [(["elsewhere"], ["january", "march"], -20), (["data/archives", "data/history"], ["march"], 979)],
)
def test_without_the_archives_it_says_what_it_lacks_and_balances_still_add_up(tmp_path, archived, gone, seen, carried):
    for name in gone:
        shutil.rmtree(tmp_path / name)
    with with_history(tmp_path) as daemon:
        assert request_ids(daemon) == seen
        march = found(daemon, "march")
        assert (march.account, march.itemisation.quota) == ("key", 300)
        assert march.receipt_id.split("-")[:2] == archived.split("-")[:2]
        answer = statement(daemon, "acme")
        assert (answer.archived_quota, answer.closing_quota) == (carried, daemon.balance("acme").balance_quota)
        assert "history lacks" in daemon.cli("usage").stderr
