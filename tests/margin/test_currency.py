"""A ledger that is not in dollars, as its operator meets it."""

import pytest

from quotad.pricing.defaults import default_document
from quotad.v1 import admin_pb2, quota_pb2
from tests.support.calls import charge
from tests.support.daemon import refusal_of, run_cli, running
from tests.support.history import caught_up, found

PRICES = "[models.unit]\ninput = 2\n[channels.router]\ncost_ratio = 1\n"


@pytest.fixture(scope="module")
def daemon(tmp_path_factory):
    folder = tmp_path_factory.mktemp("yuan")
    (folder / "prices.toml").write_text(PRICES)
    flags = ("--currency", "cny", "--prices", folder / "prices.toml", "--history", "eager")
    with running(*flags, data=folder / "data") as daemon:
        yield daemon


def test_amounts_are_typed_and_shown_in_the_ledgers_currency(daemon):
    daemon.cli("account", "create", "li", "--credit", "100cny")
    assert daemon.balance("li").balance_quota == 50_000_000
    assert daemon.quota.GetLedger(quota_pb2.GetLedgerRequest()).currency == "CNY"
    assert "(CNY 2.50)" in daemon.cli("account", "credit", "li", "2.5 CNY", "--paid", "0.33eur").stdout
    assert "paid needs" in daemon.cli("account", "credit", "li", "1cny", "--paid", "5", status=1).stderr
    daemon.quota.Charge(charge("li", "first"))
    shown = [
        caught_up(daemon).cli(*command.split()).stdout
        for command in (
            "log first",
            "log --csv",
            "usage",
            "statement li",
            "audit",
            "prices list",
            "quote unit --input 1",
        )
    ]
    assert [text for text in shown if "$" in text or "dollar" in text.lower() or "cny" not in text.lower()] == []
    assert "paid 0.33 EUR" in shown[3]


def test_whatever_is_in_dollars_needs_a_rate(daemon, tmp_path):
    users, options = tmp_path / "users.csv", tmp_path / "options.json"
    users.write_text("id,username,quota\n7,wang,500000\n")
    options.write_text('{"ModelRatio": {"abroad": 1}}')
    daemon.create("zhao")
    needing = [
        (2, "account", "credit", "zhao", "5usd"),
        (1, "account", "import", users, "--yes"),
        (1, "prices", "import", options, "--merge", "--yes"),
        (1, "prices", "set", "router", "stated_cost=true"),
    ]
    for status, *command in needing:
        assert "no rate" in daemon.cli(*command, status=status).stderr
    in_dollars = admin_pb2.SetPricesRequest(document=default_document(), base_version=1)
    assert "the ledger is in CNY" in refusal_of(daemon.admin.SetPrices, in_dollars).message

    daemon.cli(*needing.pop(2)[1:], "--rate", "usd=7.1")
    for _, *command in needing:
        daemon.cli(*command)
    assert [daemon.balance(name).balance_quota for name in ("zhao", "new-api:7")] == [17_750_000, 3_550_000]
    request = charge("zhao", "stated", 10, "abroad", channel="router")
    request.usage.stated_cost_picodollars = 2 * 10**6
    receipt = found(daemon, daemon.quota.Charge(request).receipt_id)
    assert (receipt.charged_quota, receipt.cost_quota) == (71, "7.1")


def test_bare_points_must_say_whose_they_are(daemon, tmp_path):
    file = tmp_path / "accounts.csv"
    file.write_text('name,balance,credit_line,budgets\nsun,1000,2cny,"{""total"": {""limit_quota"": 10}}"\n')
    assert "--currency" in daemon.cli("account", "import", file, "--yes", status=1).stderr
    daemon.cli("account", "import", file, "--yes", "--currency", "eur", "--rate", "eur=8")
    account = daemon.admin.GetAccount(admin_pb2.GetAccountRequest(account="sun")).account
    limits = (account.rules.credit_line_quota, account.rules.budgets["total"].limit_quota)
    assert (account.balance_quota, *limits) == (8000, 1_000_000, 80)

    daemon.cli("account", "export", file, "--under", "sun")
    assert daemon.cli_json("account", "import", file, "--dry-run")["balances"] == []
    with running() as in_dollars:
        assert "no rate for CNY" in in_dollars.cli("account", "import", file, "--yes", status=1).stderr


def test_the_currency_is_chosen_once(tmp_path):
    serve = ("serve", "--data", tmp_path, "--listen", "127.0.0.1:0", "--http", "off", "--currency")
    assert "no rate for USD" in run_cli(*serve, "eur", status=1).stderr
    with running("--currency", "eur", "--rate", "usd=0.9", data=tmp_path) as first:
        assert "EUR 2.25" in first.cli("quote", "gpt-4o", "--input", 10**6).stdout
    assert "the ledger is in EUR" in run_cli(*serve, "usd", status=1).stderr
