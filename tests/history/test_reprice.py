"""Mending a wrong price after the fact."""

import json

import pytest

from quotad.admin.actor import Actor
from quotad.journal.v1.journal_pb2 import Record
from quotad.v1 import admin_pb2, quota_pb2
from quotad.v1.history_pb2 import RepriceRequest
from tests.support.calls import charge
from tests.support.daemon import refusal_of, run_cli, running
from tests.support.history import caught_up, found, past, report, statement


class Mender:
    """An account that has been charged 1,000 points for a model of its own."""

    def __init__(self, daemon, account, **terms):
        self.daemon, self.account = daemon, account
        self.set_price(10)
        self.receipt_id = daemon.quota.Charge(charge(account, "r", model=account, **terms)).receipt_id

    def set_price(self, ratio, **groups):
        current = self.daemon.admin.GetPrices(admin_pb2.GetPricesRequest())
        book = json.loads(current.document)
        book["models"][self.account] = {"ratios": {"completion": "1", "model": str(ratio)}}
        book["models"][f"{self.account}-{current.version.version}"] = {"alias": self.account}  # Always a new version.
        book["groups"] |= groups
        document = json.dumps(book, sort_keys=True, separators=(",", ":")).encode()
        request = admin_pb2.SetPricesRequest(document=document, base_version=current.version.version)
        self.version = self.daemon.admin.SetPrices(request).version.version
        return self.version

    def reprice(self, version=None, **more):
        fields = {"receipt_ids": [self.receipt_id], "price_version": version or self.version, "apply": True} | more
        return self.daemon.admin.Reprice(RepriceRequest(**fields)).repricings[0]

    def refund(self, quota=0, id="refund"):
        return self.daemon.admin.Refund(admin_pb2.RefundRequest(id=id, receipt_id=self.receipt_id, quota=quota))

    @property
    def paid(self):
        return 1_000_000 - self.daemon.balance(self.account).balance_quota


@pytest.fixture
def mender(daemon, account):
    return Mender(daemon, account)


def test_the_command_previews_and_then_refunds_once(daemon, mender, account):
    daemon.quota.Charge(charge(account, "other model"))
    version = mender.set_price(6)
    command = ["reprice", account, "--since", "1h", "--reason", "typo"]
    preview = caught_up(daemon).cli(*command).stdout
    assert "400 ($0.0008)" in preview and "Nothing has changed" in preview and mender.paid == 1100
    assert daemon.cli_json(*command, "--apply")["refunded_quota_by_account"] == {account: 400}
    assert caught_up(daemon).cli_json(*command, "--apply")["refunds"] == 0
    assert mender.paid == 700

    [correction] = found(daemon, mender.receipt_id).refunds
    assert (correction.kind, correction.quota, correction.price_version) == ("correction", 400, version)
    assert f"at price version {version}: typo" in daemon.cli("log", mender.receipt_id).stdout
    assert report(daemon, account=account).total.refunded_quota == 400
    assert statement(daemon, account).closing_quota == 1_000_000 - 700


def test_charges_outside_the_period_are_left_alone(daemon, mender):
    mender.set_price(6)
    summary = caught_up(daemon).cli_json("reprice", mender.account, "--since", "2d", "--until", "1d", "--apply")
    assert (summary["examined"], mender.paid) == (0, 1000)


def test_it_takes_more_only_when_told_to(daemon, mender):
    mender.set_price(15)
    assert (mender.reprice().skipped, mender.paid) == ("the right price is higher", 1000)
    assert (mender.reprice(allow_charges=True).refunded_quota, mender.paid) == (-500, 1500)
    assert statement(daemon, mender.account).closing_quota == 1_000_000 - 1500
    assert (mender.refund().refunded_quota, mender.paid) == (1500, 0)


@pytest.mark.parametrize(
    ("refunded", "ratios", "paid"),
    [
        (100, [6], 600),
        (400, [6], 600),
        (700, [6], 300),
        (100, [15], 1400),
        (100, [15, 15], 1400),
        (1000, [15], 0),
        (100, [6, 10], 900),
        (0, [0, 10], 1000),
        (0, [6, 6, 2], 200),
    ],
)
def test_earlier_refunds_are_respected(mender, refunded, ratios, paid):
    if refunded:
        mender.refund(refunded)
    for ratio in ratios:
        mender.reprice(mender.set_price(ratio), allow_charges=True)
    assert mender.paid == paid


def test_a_later_refund_is_of_what_is_left(mender):
    mender.reprice(mender.set_price(6))
    assert refusal_of(lambda _: mender.refund(601), None).reason == "REFUND_TOO_LARGE"
    mender.refund(50)
    assert mender.reprice(mender.set_price(6), allow_charges=True).skipped == "the price is the same"
    assert mender.paid == 550


def test_an_older_version_cannot_undo_a_correction(mender):
    older = mender.set_price(8)
    mender.reprice(mender.set_price(6))
    assert "already corrected" in mender.reprice(older, allow_charges=True).skipped


def test_a_charge_keeps_its_group_ratio(daemon, account):
    daemon.cli("prices", "set", "sale", "group_ratio=0.5")
    mender = Mender(daemon, account, group="sale")
    mender.reprice(mender.set_price(6, sale="0.1"))
    assert mender.paid == 300


def test_a_correction_goes_back_to_the_grant_and_budget_that_paid(daemon, account):
    daemon.admin.CreateGrant(admin_pb2.CreateGrantRequest(account=account, grant={"id": "g", "quota": 5000}))
    rules = {"rules": {"budgets": {"cap": {"limit_quota": 2000}}}, "update_mask": {"paths": ["budgets"]}}
    daemon.admin.UpdateAccount(admin_pb2.UpdateAccountRequest(account=account, **rules))
    mender = Mender(daemon, account)
    mender.reprice(mender.set_price(6))
    standing = daemon.admin.GetAccount(admin_pb2.GetAccountRequest(account=account))
    assert (standing.grants[0].remaining_quota, standing.budgets[0].spent_quota) == (4400, 600)


def test_what_cannot_be_priced_again_is_skipped_with_the_reason(daemon, mender):
    flat = quota_pb2.ChargeRequest(request_id="f", account=mender.account, flat={"quota": 1, "label": "fee"})
    assert "flat amount" in mender.reprice(receipt_ids=[daemon.quota.Charge(flat).receipt_id]).skipped
    assert "unknown receipt" in mender.reprice(receipt_ids=["nonsense"]).skipped
    assert "unknown model" in mender.reprice(1).skipped
    for fields in ({"price_version": 10**6}, {"receipt_ids": ["a", "a"]}, {"receipt_ids": map(str, range(1001))}):
        refusal = refusal_of(lambda fields: mender.reprice(**fields), fields)
        assert refusal.reason == ("UNKNOWN_PRICE_VERSION" if "price_version" in fields else "INVALID_FIELD")


@pytest.mark.parametrize("snapshot_every", [1, 10**6])
def test_a_correction_is_remembered_across_a_restart(tmp_path, snapshot_every):
    with running("--snapshot-every", snapshot_every, data=tmp_path) as daemon:
        mender = Mender(daemon, daemon.create("acme", 1_000_000))
        mender.refund(100)
        mender.reprice(mender.set_price(6))
    assert (tmp_path / "snapshot").exists() == (snapshot_every == 1)
    with running(data=tmp_path) as mender.daemon:
        assert "already corrected" in mender.reprice(allow_charges=True).skipped
        mender.reprice(mender.set_price(10), allow_charges=True)
        assert mender.paid == 900
        mender.daemon.cli("audit")


@pytest.mark.parametrize(("prices", "words"), [([99], "price version 1 gives 100"), ([100, 100], "corrects record")])
def test_the_audit_finds_a_wrong_or_repeated_correction(tmp_path, prices, words):
    then = "2025-01-01T00:00Z"
    with past(tmp_path, then) as books:
        books.create(then, "acme", opening_quota=1000)
        [charged] = books.charge(then, charge("acme", "r"))
        terms = {"price_version": 1, "model": "unit", "group": "default"}
        refunded = {"account": 1, "receipt": int(charged.receipt_id.rpartition("-")[2], 16), "quota": 1}
        corrections = [{"terms": terms, "usage": {"input_tokens": 100}, "quota": quota} for quota in prices]
        books.admin(then, Actor.emit, [Record(refunded=refunded | {"correction": one}) for one in corrections])
    done = run_cli("audit", "--data", tmp_path / "data", status=1)
    assert words in done.stdout + done.stderr
