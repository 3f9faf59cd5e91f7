"""A statement of every wallet, and of the wallets beneath one account."""

import csv
import io
from datetime import datetime

import pytest

from quotad.admin import money
from quotad.cli import _progress
from quotad.v1 import admin_pb2
from quotad.v1.history_pb2 import ListStatementsRequest
from tests.support.calls import charge
from tests.support.history import caught_up, past, with_history

DECEMBER, JANUARY, FEBRUARY = "2024-12-15T00:00Z", "2025-01-15T00:00Z", "2025-02-15T00:00Z"
MONTH = ("--since", "2025-01", "--until", "2025-02")
LINES = ("opening", "credited", "granted", "debited", "charged", "refunded", "expired", "closing")


@pytest.fixture(scope="module")
def daemon(tmp_path_factory):
    folder = tmp_path_factory.mktemp("month-end")
    with past(folder, DECEMBER) as books:
        books.create(DECEMBER, "reseller")
        books.create(DECEMBER, "region", parent="reseller")
        books.create(DECEMBER, "shop", parent="region", wallet=True, opening_quota=1000)
        books.create(DECEMBER, "key", parent="shop")
        books.create(DECEMBER, "=idle", opening_quota=7)
        books.create(DECEMBER, "trial", test=True, opening_quota=50)
        [old] = books.charge(DECEMBER, charge("key", "a", 100))
        paid = {"amount": "14.50", "currency": "EUR"}
        books.admin(JANUARY, money.credit, admin_pb2.CreditRequest(id="c", account="shop", quota=500, paid=paid))
        books.admin(JANUARY, money.debit, admin_pb2.DebitRequest(id="d", account="shop", quota=5))
        grant = {"id": "g", "quota": 300, "expire_time": datetime.fromisoformat(FEBRUARY)}
        books.admin(JANUARY, money.create_grant, admin_pb2.CreateGrantRequest(account="shop", grant=grant))
        books.charge(JANUARY, charge("key", "b", 40), charge("region", "c", 3))
        books.admin(JANUARY, money.cancel_grant, admin_pb2.CancelGrantRequest(account="shop", id="g"))
        books.admin(JANUARY, money.refund, admin_pb2.RefundRequest(id="r", receipt_id=old.receipt_id, quota=20))
        books.charge(FEBRUARY, charge("shop", "d", 1))
    with with_history(folder) as daemon:
        yield caught_up(daemon)


def lines_of(row):
    return [int(row[f"{line}_quota"]) for line in LINES]


def test_each_wallet_has_a_row(daemon):
    rows = csv.DictReader(daemon.cli("statement", "--all", *MONTH, "--csv").stdout.splitlines())
    assert {row["account"]: lines_of(row) for row in rows} == {
        "reseller": [0, 0, 0, 0, 3, 0, 0, -3],
        "shop": [900, 500, 300, 5, 40, 20, 260, 1415],
        "'=idle": [7, 0, 0, 0, 0, 0, 0, 7],
        "trial": [50, 0, 0, 0, 0, 0, 0, 50],
    }
    table = daemon.cli("statement", "--all", *MONTH).stdout
    assert "trial (test)" in table and table.split()[-1] == "0.002938"


def test_the_totals_match_the_audit(daemon):
    opening, credited, granted, *rest = lines_of(daemon.cli_json("statement", "--all")["total"])
    audited = daemon.cli_json("audit")["totals"]
    names = ("opening", "credits", "debits", "charges", "refunds", "expired", "balance")
    assert [opening, credited + granted, *rest] == [audited[name] for name in names]


def test_a_parent_covers_the_wallets_beneath_it(daemon):
    for top, wallets, closing in (("reseller", ["reseller", "shop"], 1412), ("region", ["shop"], 1415), ("key", [], 0)):
        listed = daemon.cli_json("statement", "--all", "--under", top, *MONTH)
        assert [row["account"] for row in listed["statements"]] == wallets
        assert listed["total"]["closing_quota"] == closing
        assert daemon.cli_json("statement", "--under", top, *MONTH)["closing_quota"] == closing
    assert "shop, c, paid 14.50 EUR" in daemon.cli("statement", "--under", "reseller", *MONTH).stdout


def test_later_pages_cover_the_same_records(daemon):
    first = daemon.admin.ListStatements(ListStatementsRequest(page_size=3))
    daemon.admin.Credit(admin_pb2.CreditRequest(id="late", account="trial", quota=1))
    last = caught_up(daemon).admin.ListStatements(ListStatementsRequest(page_token=first.next_page_token))
    assert ([row.closing_quota for row in last.statements], last.total, last.wallets) == ([50], first.total, 4)
    daemon.admin.Debit(admin_pb2.DebitRequest(id="undo", account="trial", quota=1))
    caught_up(daemon)


def test_a_long_export_shows_its_progress_on_a_terminal_only(monkeypatch):
    monkeypatch.setattr(_progress, "QUIET_S", 0)
    for is_terminal in (True, False):
        monkeypatch.setattr("sys.stderr", shown := io.StringIO())
        shown.isatty = is_terminal.__bool__
        assert list(_progress.counted(["ab", "c"], "wallets", len, lambda _: 3)) == ["ab", "c"]
        assert ("Read 2 of 3 wallets" in shown.getvalue()) == is_terminal
