"""What commit d0d2e10 stored opens whole, and answers as that commit did.

Never write format_1/ again to make a test pass: migrate what it holds. Its holds and grants last until the year 2080.
"""

import contextlib
import json
import lzma
import tarfile
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

from tests.formats.transcript import DECADES, as_recorded, ask, await_history
from tests.support.calls import eventually
from tests.support.daemon import run_cli, running

FIXTURES = Path(__file__).with_name("format_1")
REPORTED = json.loads((FIXTURES / "reported.json").read_bytes())
WRITTEN = datetime(2027, 1, 2, tzinfo=UTC)
LEDGER = REPORTED["ledger"]
ARCHIVED_LEDGER = list({call["step"]: call for call in LEDGER + REPORTED["once_archived"]}.values())


def unpack(name, directory):
    with tarfile.open(FIXTURES / f"{name}.tar.xz") as tar:
        # Python 3.11 before 3.11.4 has no filters, and later versions warn unless one is chosen.
        tar.extraction_filter = getattr(tarfile, "tar_filter", None)
        tar.extractall(directory)
    return directory / name


def serving(data, *flags):
    """The one window that is not stored with what it applies to is that of the ids of Charges."""
    return running("--charge-id-ttl", DECADES, *flags, data=data, token=REPORTED["gateway_token"])


def answer_to(daemon, call):
    return as_recorded(ask(daemon, call["method"], call["request"], call.get("token")), call["answer"])


def with_adopted_ids_as_recorded(answer, recorded):
    """Format 1 showed the authority's id for a retired sidecar's hold, and not the one that its caller saw."""
    for receipt, then in zip(answer.get("receipts", ()), recorded.get("receipts", ()), strict=False):
        if then["account"].endswith("-retired") and then["reservation_id"] and not then["node"]:
            receipt["reservation_id"] = then["reservation_id"]


def with_downtime_taken_out(answer, recorded):
    """A hold keeps its remaining time while the daemon is stopped, so it ends later by no more than that."""
    for hold, then in zip(answer.get("reservations", [answer]), recorded.get("reservations", [recorded]), strict=False):
        if "expire_time" in hold and "expire_time" in then:
            later_by = datetime.fromisoformat(hold["expire_time"]) - datetime.fromisoformat(then["expire_time"])
            if timedelta(0) <= later_by <= datetime.now(UTC) - WRITTEN:
                hold["expire_time"] = then["expire_time"]


def check_answers(daemon, calls):
    assert calls
    for call in calls:
        answer = answer_to(daemon, call)
        if isinstance(answer, dict) and "fallback" in answer.get("marks", ()):  # Format 1 had no such mark.
            answer["marks"].remove("fallback")
        if call["method"] in ("ListReceipts", "FindReceipts"):
            with_adopted_ids_as_recorded(answer, call["answer"])
        if call["method"] in ("ListReservations", "Extend"):
            with_downtime_taken_out(answer, call["answer"])
        assert answer == call["answer"], f"{call['method']} {call['request']}"


def await_answers(daemon, calls):
    with contextlib.suppress(AssertionError):  # The check below shows what differs.
        eventually(lambda: all(answer_to(daemon, call) == call["answer"] for call in calls))
    check_answers(daemon, calls)


def check_ledger(data, calls, *flags, audit_flags=()):
    """Reads everything, retries every call, commits every hold, refunds, reads the balances again, and audits."""
    with serving(data, "--history", "eager", *flags) as daemon:
        await_history(daemon)
        check_answers(daemon, calls)
        daemon.cli("audit", *flags, *audit_flags)


@pytest.mark.parametrize("name", ["stopped", "killed"])
def test_a_data_directory_opens_whole(name, tmp_path):
    check_ledger(unpack(name, tmp_path), LEDGER)


def test_an_archived_directory_opens_whole(tmp_path):
    data = unpack("archived", tmp_path)
    check_ledger(data, ARCHIVED_LEDGER, audit_flags=["--archives", data / "archives"])


def test_a_backup_restores_whole(tmp_path):
    run_cli("restore", FIXTURES / "whole.backup", "--data", tmp_path / "data")
    assert (tmp_path / "data/gateway.token").read_text().strip() == REPORTED["gateway_token"]
    check_ledger(tmp_path / "data", LEDGER)


def test_a_backup_with_a_checkpoint_restores_whole(tmp_path):
    run_cli("restore", FIXTURES / "archived.backup", "--data", tmp_path / "data")
    (unpack("archived", tmp_path) / "archives").rename(tmp_path / "data/archives")
    check_ledger(tmp_path / "data", ARCHIVED_LEDGER)


def test_a_postgres_dump_opens_whole(postgres, tmp_path):
    dump, url = postgres.home / "format_1.sql", postgres.url("format_1")
    dump.write_bytes(lzma.decompress((FIXTURES / "postgres.sql.xz").read_bytes()))
    dump.chmod(0o644)
    postgres.run("psql", "--set=ON_ERROR_STOP=1", f"--file={dump}", postgres.url("public", user="postgres"))
    (tmp_path / "data").mkdir()
    (unpack("archived", tmp_path) / "archives").rename(tmp_path / "data/archives")
    check_ledger(tmp_path / "data", ARCHIVED_LEDGER, "--store", url)


def test_a_sidecar_delivers_its_records_and_settles_its_holds(tmp_path):
    calls, token_file = REPORTED["sidecar"], tmp_path / "node.token"
    token_file.write_text(REPORTED["node_token"])

    with serving(unpack("killed", tmp_path), "--history", "eager") as authority:
        await_history(authority)
        check_answers(authority, calls["before"])
        upstream = "--upstream", authority.address, "--upstream-token-file", token_file, "--node-name", "sidecar"
        with serving(unpack("sidecar", tmp_path), *upstream) as sidecar:
            await_answers(authority, calls["delivered"])
            check_answers(sidecar, calls["at_sidecar"])
            await_answers(authority, calls["settled"])
        authority.cli("audit")


@pytest.mark.parametrize(("prices", "accounts"), [("prices.toml", "accounts.csv"), ("prices.json", "accounts.json")])
def test_exported_prices_and_accounts_import_whole(prices, accounts):
    book = json.loads((FIXTURES / "prices.json").read_bytes())
    del book["format"]
    with running("--prices", FIXTURES / prices) as daemon:
        daemon.cli("account", "import", FIXTURES / accounts, "--yes")
        check_answers(daemon, REPORTED["files"])
        assert as_recorded(daemon.cli_json("prices", "export"), book) == book
