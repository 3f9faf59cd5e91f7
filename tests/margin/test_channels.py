"""Cost and margin by channel, on a real daemon."""

import csv
import json
from decimal import Decimal

import pytest

from quotad.v1.account_pb2 import ALERT_KIND_SOLD_BELOW_COST
from quotad.v1.cost_pb2 import Margin
from tests.support.access import reservation, unique
from tests.support.history import caught_up, found, report


@pytest.fixture
def account(site):
    return site.admin.create(unique(), 10**9)


def buy(site, account, channel, tokens=1000, model="unit", **more):
    usage = {"input_tokens": tokens}
    return site.admin.Charge(request_id=unique(), account=account, model=model, usage=usage, channel=channel, **more)


def margins(site, account, by="channel"):
    return {row.keys[0]: row.totals.margin for row in report(site.daemon, by, account=account).rows}


def test_the_last_channel_named_is_costed_at_the_pinned_version(site, account):
    name, usage = unique("pinned"), {"input_tokens": 10}
    site.daemon.cli("prices", "set", name, "cost_ratio=0.25")
    kept, extended, named = (site.admin.Reserve(**reservation(account), channel=name).reservation_id for _ in range(3))
    site.daemon.cli("prices", "set", name, "cost_ratio=0.75")
    site.admin.Extend(reservation_id=extended, channel="cheap")
    for hold, channel in ((kept, ""), (extended, ""), (named, "level")):
        assert site.admin.Commit(reservation_id=hold, usage=usage, channel=channel).charged_quota == 10
    receipts = [found(site.daemon, hold) for hold in (kept, extended, named)]
    assert [(each.channel, each.cost_quota) for each in receipts] == [(name, "2.5"), ("cheap", "1.23"), ("level", "5")]
    shown = site.daemon.cli("log", extended).stdout
    assert "cheap" in shown and "1.23 ($0.000002)" in shown


def test_margin_is_revenue_less_cost_and_an_unknown_cost_is_never_zero(site, account):
    for _ in range(3):
        buy(site, account, "cheap", 1)
    refunded = buy(site, account, "cheap", group="half", model="other")
    site.admin.Refund(id="r", receipt_id=refunded.receipt_id, quota=100)
    buy(site, account, "dear", 100)
    buy(site, account, "dear", 7, model="other")
    for channel in ("", "x" * 300):
        buy(site, account, channel, 20)
    stated = {"format": "USAGE_FORMAT_OPENAI_CHAT", "json": '{"prompt_tokens": 9, "cost": 0.0000123}'}
    site.admin.Charge(request_id="s", account=account, model="unit", provider_usage=stated, channel="router")
    site.admin.Charge(request_id="f", account=account, flat={"quota": 4}, channel="router")

    assert margins(site, account) == {
        "cheap": Margin(revenue_quota=403, cost_quota="123.369", margin_quota="279.631"),
        "dear": Margin(
            revenue_quota=100, cost_quota="75", margin_quota="25", unknown_charges=1, unknown_revenue_quota=7
        ),
        "router": Margin(
            revenue_quota=9, cost_quota="6.15", margin_quota="2.85", unknown_charges=1, unknown_revenue_quota=4
        ),
        "": Margin(unknown_charges=1, unknown_revenue_quota=20),
        "x" * 256: Margin(unknown_charges=1, unknown_revenue_quota=20),
    }
    assert margins(site, account, "group")["half"] == Margin(revenue_quota=400, cost_quota="123", margin_quota="277")

    arguments = ("usage", "--by", "channel", "--account", account)
    table = site.daemon.cli(*arguments)
    assert "unknown" in table.stdout and "69.4%" in table.stdout and "leave out 4 charges" in table.stderr
    rows = {row["channel"]: row for row in csv.DictReader(site.daemon.cli(*arguments, "--csv").stdout.splitlines())}
    assert (rows["cheap"]["cost_dollars"], rows[""]["cost_dollars"]) == ("0.000246738", "")


def test_the_top_is_by_revenue_after_refunds(site, account):
    site.admin.Refund(id="r", receipt_id=buy(site, account, "cheap", 1000).receipt_id, quota=950)
    buy(site, account, "level", 100)
    top = caught_up(site.daemon).cli_json("usage", "--by", "channel", "--top", 1, "--account", account)
    assert ([row["channel"] for row in top["rows"]], top["total"]["charged_quota"]) == (["level"], 1100)


def test_a_loss_raises_one_alert_and_selling_at_cost_raises_none(site, account):
    after = site.daemon.cli_json("history", "status")["sequence"]
    for _ in range(2):
        buy(site, account, "dear", group="half")
        buy(site, account, "dear")
        buy(site, account, "level", 1001, group="half")
    alerts = [reply.alert for reply in site.admin.finish("WatchAlerts", after_sequence=after, past_only=True)]
    [loss] = [alert.detail for alert in alerts if alert.kind == ALERT_KIND_SOLD_BELOW_COST]
    assert loss.startswith('model "unit" on channel "dear", in group "half"')
    assert "Below cost on dear, in group half at 0.5: unit (input)" in site.daemon.cli("prices", "check").stdout


def test_a_confined_token_learns_nothing_of_costs(site, account):
    usage = {"input_tokens": 1000, "stated_cost_picodollars": 987654321}
    gateway, viewer = site.client("gateway", account=account), site.client("admin", account=account)
    charged = gateway.Charge(request_id="c", account=account, model="unit", usage=usage, channel="router", itemise=True)
    hold = gateway.Reserve(**reservation(account), channel="router")
    assert found(site.daemon, charged.receipt_id).cost_quota == "493.8271605"
    seen = [
        charged,
        hold,
        viewer.FindReceipts(id=charged.receipt_id),
        viewer.ListReceipts(),
        viewer.ListReservations(),
        viewer.ReportUsage(by=["model"]),
        viewer.GetPrices(),
        viewer.GetStatement(account=account),
        *viewer.finish("WatchAlerts", after_sequence=0, past_only=True),
    ]
    assert [word for word in ("router", "channel", "cost", "margin", "987654321") if word in str(seen)] == []
    for method, fields in (
        ("ReportUsage", {"by": ["channel"]}),
        ("ReportUsage", {"filter": {"channel": "router"}}),
        ("ListReceipts", {"filter": {"channel": "router"}}),
    ):
        assert viewer.refusal(method, **fields).reason == "TOKEN_CONFINED"


def test_a_wrong_cost_is_mended_with_no_balance_touched_and_the_audit_agrees(site, account):
    daemon, recost = site.daemon, ("recost", "wrong", "--since", "1h", "--model", "unit")
    early = buy(site, account, "wrong", 1001)
    buy(site, account, "wrong", 10, model="other")
    balance = daemon.balance(account)
    daemon.cli("prices", "set", "unit", "input=0.6", "--channel", "wrong")

    preview = caught_up(daemon).cli_json(*recost)
    assert (preview["charges"], preview["before"]["cost_quota"], preview["after"]["cost_quota"]) == (
        1,
        "900.9",
        "300.3",
    )
    assert margins(site, account)["wrong"].cost_quota == "909.9"
    assert "The new costs are recorded." in daemon.cli(*recost, "--apply", "--reason", "a new contract").stdout
    assert margins(site, account)["wrong"].cost_quota == "309.3"
    assert found(daemon, early.receipt_id).cost_version == preview["price_version"]
    assert daemon.balance(account) == balance
    assert "a new contract" in daemon.cli("changes").stdout

    daemon.cli("prices", "set", "unit", "input=0.2", "--channel", "wrong")
    buy(site, account, "wrong", 10)
    daemon.cli("history", "rebuild")
    assert margins(site, account)["wrong"].cost_quota == "310.3"
    reported = {row.keys[0]: row.totals.margin for row in report(daemon, "channel").rows if row.keys[0]}
    audited = daemon.cli_json("audit")["channels"]
    assert {name: (Decimal(sums["cost_quota"] or -1), sums["unknown_charges"]) for name, sums in audited.items()} == {
        name: (Decimal(margin.cost_quota or -1), margin.unknown_charges) for name, margin in reported.items()
    }


@pytest.mark.parametrize(
    ("recosting", "reason"),
    [
        ({"price_version": 1}, "INVALID_FIELD"),
        ({"channel": "c", "price_version": 999}, "UNKNOWN_PRICE_VERSION"),
        (
            {"channel": "c", "price_version": 1, "start_time": {"seconds": 9}, "end_time": {"seconds": 9}},
            "INVALID_FIELD",
        ),
    ],
    ids=json.dumps,
)
def test_a_bad_recosting_is_refused(site, recosting, reason):
    assert site.admin.refusal("Recost", recosting=recosting, apply=True).reason == reason
