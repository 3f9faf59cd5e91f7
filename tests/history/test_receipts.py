"""Finding and listing receipts, through the RPCs and `quotad log`."""

import csv
import json
import subprocess
import sys

import grpc
import pytest

from quotad.v1 import admin_pb2, quota_pb2
from quotad.v1.history_pb2 import FindReceiptsRequest, ListReceiptsRequest, ReportUsageRequest
from tests.support.access import ADMIN_SERVICE, Site, admin_address_of
from tests.support.calls import charge, commit, reserve
from tests.support.daemon import refusal_of
from tests.support.history import caught_up, found, listed


def ids(receipts):
    return [receipt.request_id for receipt in receipts]


@pytest.mark.parametrize(
    ("model", "group", "counts", "dollars", "quota"),
    [
        ("first", "default", (62, 3072, 1193), "$0.003170", 1585),
        ("second", "default", (827, 0, 338), "$0.000883", 441),
        ("third", "relay", (357_360, 30_208, 100), "$0.270736", 135_368),
    ],
)
def test_log_and_quote_read_the_same_line_for_line(daemon, account, model, group, counts, dollars, quota):
    usage = dict(zip(("input_tokens", "cache_read_tokens", "output_tokens"), counts, strict=True))
    daemon.quota.Charge(
        quota_pb2.ChargeRequest(request_id=model, account=account, model=model, group=group, usage=usage)
    )
    flags = [f"--{name}={count}" for name, count in zip(("input", "cache-read", "output"), counts, strict=True)]
    quoted = daemon.cli("quote", model, "--group", group, *flags).stdout.rpartition("Prices:")[0]
    assert dollars in quoted and f"{quota} points" in quoted
    assert caught_up(daemon).cli("log", model, "--account", account).stdout.endswith("\n\n" + quoted)


def test_a_commit_is_found_by_each_of_its_ids(daemon, account):
    hold = daemon.quota.Reserve(reserve(account, 100, 200, request_id=account, tags={"a": "1", "b": "1"}))
    done = daemon.quota.Commit(commit(hold, 100, 50, tags={"b": "2"}, itemise=True))
    receipt = found(daemon, done.receipt_id)
    assert receipt == found(daemon, hold.reservation_id) == found(daemon, account)
    assert (receipt.receipt_id, receipt.reservation_id) == (done.receipt_id, hold.reservation_id)
    assert (receipt.held_quota, receipt.charged_quota, receipt.adjustment_quota) == (500, 200, -300)
    assert (receipt.account, receipt.tags, receipt.itemisation) == (account, {"a": "1", "b": "2"}, done.itemisation)


def test_a_late_commit_is_marked(daemon, account):
    hold = daemon.quota.Reserve(reserve(account))
    daemon.admin.ExpireReservation(admin_pb2.ExpireReservationRequest(reservation_id=hold.reservation_id))
    assert found(daemon, daemon.quota.Commit(commit(hold)).receipt_id).marks == ["late"]


def test_every_part_of_a_usage_is_kept(daemon, account):
    fields = quota_pb2.ChargeRequest().usage.DESCRIPTOR.fields
    usage = {field.name: 100 + field.number for field in fields if field.name.endswith("_tokens")} | {
        "tool_calls": {"web_search": 2},
        "multipliers": {"size": "1.5"},
        "service_tier": "SERVICE_TIER_FLEX",
        "other_models": [{"model": "image", "usage": {"calls": 2}}],
    }
    request = quota_pb2.ChargeRequest(request_id="r", account=account, model="unit", usage=usage, itemise=True)
    done = daemon.quota.Charge(request)
    receipt = found(daemon, done.receipt_id)
    assert (receipt.usage, receipt.itemisation) == (request.usage, done.itemisation)


def test_a_receipt_keeps_the_prices_that_it_was_charged_at(daemon, account):
    daemon.cli("prices", "set", "changing", "model_ratio=3", "completion_ratio=1")
    done = daemon.quota.Charge(charge(account, "r", model="changing", itemise=True))
    daemon.cli("prices", "remove", "changing")
    assert found(daemon, done.receipt_id).itemisation == done.itemisation


def test_a_request_id_that_accounts_share_finds_each_charge(daemon, account):
    children = [daemon.create(f"{account}-{number}", parent=account) for number in range(21)]
    for child in children:
        daemon.quota.Charge(charge(child, account))
    answer = caught_up(daemon).admin.FindReceipts(FindReceiptsRequest(id=account))
    assert ([receipt.account for receipt in answer.receipts], answer.truncated) == (children[:0:-1], True)
    assert found(daemon, account, account=children[0]).account == children[0]


def test_filters_select_and_combine(daemon, account):
    child = daemon.create(f"{account}-child", parent=account)
    daemon.quota.Charge(charge(account, "own", tags={"team": "red"}))
    daemon.quota.Charge(charge(child, "dear", model="tenfold", tags={"team": "red", "job": ""}))
    daemon.quota.Charge(charge(child, "cheap", group="half", tags={"red": "team"}))
    assert ids(listed(daemon, under=account)) == ["cheap", "dear", "own"]
    assert ids(listed(daemon, account=account)) == ["own"]
    assert ids(listed(daemon, under=account, model="unit")) == ["cheap", "own"]
    assert ids(listed(daemon, under=account, group="half")) == ["cheap"]
    assert ids(listed(daemon, under=account, tags={"team": "red"})) == ["dear", "own"]
    assert ids(listed(daemon, under=account, tags={"team": "red", "job": ""})) == ["dear"]
    assert ids(listed(daemon, under=account, model="' OR true --")) == []


def test_test_accounts_are_left_out_unless_asked_for(daemon, account):
    spec = {"name": f"{account}-test", "parent": account, "test": True}
    daemon.admin.CreateAccounts(admin_pb2.CreateAccountsRequest(accounts=[spec]))
    daemon.quota.Charge(charge(spec["name"], "r", tags={"of": account}))
    assert ids(listed(daemon, under=account)) == ids(listed(daemon, tags={"of": account})) == []
    for asked in ({"under": account, "include_test": True}, {"account": spec["name"]}, {"under": spec["name"]}):
        assert ids(listed(daemon, **asked)) == ["r"]


def test_pages_cover_every_receipt_once_in_either_direction(daemon, account):
    names = [str(number) for number in range(2500)]
    daemon.quota.Batch(quota_pb2.BatchRequest(operations=[{"charge": charge(account, name)} for name in names]))
    caught_up(daemon)
    for flags, expected in ((["--all"], names), (["--last", 1200], names[-1200:])):
        printed = daemon.cli("log", "--account", account, "--csv", *flags).stdout
        assert [row["request_id"] for row in csv.DictReader(printed.splitlines())] == expected


def test_follow_prints_each_new_receipt_once(daemon, account):
    daemon.quota.Charge(charge(account, "0"))
    command = [sys.executable, "-m", "quotad", "log", "-f", "--json", "--account", account, "--data", daemon.data]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as following:
        try:
            for number in range(3):
                assert json.loads(following.stdout.readline())["request_id"] == str(number)
                daemon.quota.Charge(charge(account, str(number + 1)))
        finally:
            following.kill()


def test_names_and_tags_stay_text(daemon, account):
    name = daemon.create("=HYPERLINK(1)", parent=account)
    flat = {"quota": 5, "label": "@x\x1b[2J"}
    tags = {"k": "-1+1\r\n\x1b]0;", "\x00": "\u202e"}
    request = quota_pb2.ChargeRequest(request_id="+cmd|' /C calc'!A0", account=name, flat=flat, tags=tags)
    receipt_id = daemon.quota.Charge(request).receipt_id
    assert found(daemon, receipt_id).tags == tags
    listings = [
        ["log", "--under", account],
        ["usage", "--under", account, "--by", "account,tag:k"],
        ["statement", account],
    ]
    for command in [["log", receipt_id], *listings]:
        assert all(line.isprintable() for line in daemon.cli(*command).stdout.split("\n"))
    for command in listings:
        cells = [cell for row in csv.reader(daemon.cli(*command, "--csv").stdout.splitlines()) for cell in row]
        assert {cell for cell in cells if cell.startswith(tuple("=+-@"))} <= {"-5", "-0.000010"}
        assert any(cell.startswith(("'=", "'@")) for cell in cells)


@pytest.mark.parametrize(
    ("fields", "reason", "words"),
    [
        ({"filter": {"under": "nobody"}}, "UNKNOWN_ACCOUNT", "nobody"),
        ({"filter": {"model": "m" * 257}}, "INVALID_FIELD", "model is longer"),
        ({"filter": {"model": "m" * 100_000}}, "INVALID_FIELD", "larger than"),
        ({"filter": {"tags": {str(key): "" for key in range(33)}}}, "INVALID_FIELD", "33 tags"),
        ({"filter": {"start_time": {"seconds": 5}, "end_time": {"seconds": 5}}}, "INVALID_FIELD", "must end after"),
        ({"filter": {"end_time": {"seconds": 2**62}}}, "INVALID_FIELD", "end_time"),
        ({"page_token": "1; DROP TABLE receipts"}, "INVALID_FIELD", "page_token"),
        ({"page_size": -1}, "INVALID_FIELD", "page_size"),
        ({"after_sequence": -1}, "INVALID_FIELD", "after_sequence"),
    ],
)
def test_a_bad_filter_is_refused_by_name(daemon, fields, reason, words):
    refusal = refusal_of(caught_up(daemon).admin.ListReceipts, ListReceiptsRequest(**fields))
    assert refusal.reason == reason and words in refusal.message


@pytest.mark.parametrize(
    ("arguments", "status", "words"),
    [
        (["--since", "yesterday"], 2, "not a time"),
        (["--since", "0001-01-01"], 1, "1970"),
        (["--tag", "team"], 2, "KEY=VALUE"),
        (["--time-zone", "../x"], 2, "unknown time zone"),
        (["some-id", "--model", "unit"], 2, "no filter"),
        (["some-id"], 1, "no charge has"),
    ],
)
def test_the_command_says_what_is_wrong(daemon, arguments, status, words):
    assert words in caught_up(daemon).cli("log", *arguments, status=status).stderr


def test_a_confined_viewer_sees_only_its_subtree(daemon, account):
    mine = daemon.create(f"{account}-mine", 500, parent=account, wallet=True)
    key = daemon.create(f"{account}-key", parent=mine)
    daemon.quota.Charge(charge(key, account, 7))
    hidden = daemon.quota.Charge(charge(account, account)).receipt_id
    hidden_hold = daemon.quota.Reserve(reserve(account, 1, request_id=f"{account}-above"))
    daemon.quota.Commit(commit(hidden_hold, 1))
    address = admin_address_of(caught_up(daemon))
    with grpc.insecure_channel(address) as channel:
        viewer = Site(daemon, {ADMIN_SERVICE: channel}, address).client("viewer", account=mine)
        assert [receipt.account for receipt in viewer.ListReceipts().receipts] == [key]
        assert [receipt.account for receipt in viewer.FindReceipts(id=account).receipts] == [key]
        assert viewer.ReportUsage().total.charged_quota == 7
        assert viewer.GetStatement(account=mine).closing_quota == 493
        for chosen in ({"include_test": True}, {"under": mine}, {"account": key}):
            assert [each.account for each in viewer.ListReceipts(filter=chosen, after_sequence=0).receipts] == [key]
            report = viewer.ReportUsage(filter=chosen, by=["account"], top=1)
            assert ([row.keys[0] for row in report.rows], report.total.charged_quota) == ([key], 7)
        # The later pages of a report are kept, and are not another caller's to read.
        page_token = daemon.admin.ReportUsage(ReportUsageRequest(by=["account"], page_size=1)).next_page_token
        later = viewer.ReportUsage(by=["account"], page_token=page_token)
        assert page_token and (len(later.rows), later.total.charged_quota) == (0, 7)
        for id in (hidden, hidden_hold.reservation_id, f"{account}-above"):
            assert viewer.refusal("FindReceipts", id=id).reason == "UNKNOWN_RECEIPT"
        for method, fields in [
            ("ListReceipts", {"filter": {"account": account}}),
            ("ListReceipts", {"filter": {"account": key, "under": account}}),
            ("ListReceipts", {"filter": {"account": account, "under": mine}}),
            ("FindReceipts", {"id": account, "account": account}),
            ("ReportUsage", {"filter": {"under": account}}),
            ("GetStatement", {"account": account}),
        ]:
            assert viewer.refusal(method, **fields).reason == "UNKNOWN_ACCOUNT"
        below_its_wallet = Site(daemon, {ADMIN_SERVICE: channel}, address).client("viewer", account=key)
        assert mine not in str(below_its_wallet.refusal("GetStatement", account=key))
