"""An `accounts` token creates money only up to its daily amount, and has no other way to it."""

import pytest

from quotad.admin import accounts, money, tokens
from quotad.admin.actor import Actor
from quotad.admin.permits import DAY_MS
from quotad.admin.starting import start_ledger
from quotad.journal.v1.journal_pb2 import Record
from quotad.ledger.commands import upkeep
from quotad.ledger.limits import Limits
from quotad.ledger.state.state import State
from quotad.refusals import Refused
from quotad.v1 import admin_pb2
from quotad.v1.token_pb2 import Token
from tests.support.access import new_account, new_rules, serving, unique

OVER = "DAILY_QUOTA_EXCEEDED"
DOORS = [
    {"credit_line_quota": 1},
    {"unlimited": True},
    {"shadow": True},
    {"ratios": {"*": "0"}},
    {"group": "half"},
]


def ways_to_create(site, account, quota):
    receipt = site.admin.charge(account, quota)
    return {
        "Credit": {"id": unique(), "account": account, "quota": quota},
        "CreateGrant": {"account": account, "grant": {"id": unique(), "quota": quota}},
        "Refund": {"id": unique(), "receipt_id": receipt},
        "CreateAccounts": new_account(unique(), quota),
    }


def test_it_creates_no_money_by_default(site):
    client = site.client("accounts")
    account = client.create(unique())
    for method, fields in ways_to_create(site, account, 1).items():
        assert client.refusal(method, **fields).reason == OVER, method
    assert client.GetBalance(account=account).balance_quota == -1


def test_every_way_counts_towards_one_daily_amount(site):
    client, account = site.client("accounts", daily_quota=41), site.admin.create(unique(), 100)
    for method, fields in ways_to_create(site, account, 10).items():
        client.call(method, **fields)
    refusal = client.refusal("Credit", id="more", account=account, quota=2)
    assert (refusal.reason, "has 1 left of its 41" in refusal.message) == (OVER, True)
    assert client.Credit(id="more", account=account, quota=1).balance_quota == 121


def test_taking_money_away_earns_no_allowance(site):
    client, account = site.client("accounts", daily_quota=10), site.admin.create(unique(), 100)
    client.Debit(id="d", account=account, quota=50)
    assert client.refusal("Credit", id="c", account=account, quota=11).reason == OVER
    offsetting = [{"name": unique(), "opening_quota": quota} for quota in (-100, 6, 6)]
    assert client.refusal("CreateAccounts", accounts=offsetting).reason == OVER
    assert client.refusal("GetAccount", account=offsetting[0]["name"]).reason == "UNKNOWN_ACCOUNT"


@pytest.mark.parametrize("stop", ["killed", "from a snapshot"])
def test_the_count_survives_a_restart_and_a_retry_is_not_counted_again(tmp_path, stop):
    credit = {"id": "payment", "account": "a", "quota": 7}
    with serving(tmp_path, *(["--snapshot-every", 1] if stop != "killed" else [])) as site:
        client, revoked = site.client("accounts", daily_quota=10), site.client("admin")
        site.admin.RevokeToken(name=revoked.name)
        client.create("a")
        assert [client.Credit(**credit).repeated for _ in range(2)] == [False, True]
        if stop == "killed":
            site.daemon.kill()
    assert (tmp_path / "data/snapshot").exists() == (stop != "killed")
    with serving(tmp_path) as site:
        client = site.rejoin(client)
        assert client.Credit(**credit).repeated
        assert client.refusal("Credit", id="next", account="a", quota=4).reason == OVER
        assert client.Credit(id="next", account="a", quota=3).balance_quota == 10
        assert site.rejoin(revoked).refusal("ListTokens").reason == "INVALID_TOKEN"


@pytest.fixture
def actor():
    ledger = start_ledger(State(), Limits(), None, 0)
    token = tokens.store_token(Actor(ledger, "test"), Token(name="t", role="ROLE_ACCOUNTS", daily_quota=10), "s")
    actor = Actor(ledger, "token:t", token)
    accounts.create_accounts(actor, admin_pb2.CreateAccountsRequest(**new_account("a")))
    return actor


def test_the_amount_is_new_each_day_but_not_when_the_clock_goes_back(actor):
    def credit(time_ms, quota):
        upkeep.advance(actor.ledger, time_ms, None)
        money.credit(actor, admin_pb2.CreditRequest(id=unique(), account="a", quota=quota))

    credit(DAY_MS - 1, 10)
    credit(DAY_MS, 10)
    for time_ms in (2 * DAY_MS - 1, 0):
        with pytest.raises(Refused, match="has 0 left"):
            credit(time_ms, 1)
    credit(2 * DAY_MS, 10)
    assert actor.account("a").balance == 30


def test_a_kind_of_record_that_nobody_thought_of_is_refused(actor):
    with pytest.raises(Refused, match="only an admin"):
        actor.emit([Record(setting={"key": "token-day/t"})])


@pytest.mark.parametrize("rules", DOORS, ids=lambda rules: next(iter(rules)))
def test_it_cannot_set_a_rule_that_is_as_good_as_money(site, rules):
    client = site.client("accounts", daily_quota=10**9)
    assert client.refusal("CreateAccounts", **new_account(unique(), **rules)).reason == "ROLE_NOT_ALLOWED"
    assert client.refusal("UpdateAccount", **new_rules(client.create(unique()), **rules)).reason == "ROLE_NOT_ALLOWED"


def test_it_cannot_start_a_subscription_or_hide_an_account_from_reports(site):
    client = site.client("accounts", daily_quota=10**9)
    grant = {"id": "g", "quota": 1, "renewal": {"every": {"seconds": 1}}}
    assert client.refusal("CreateGrant", account=client.create(unique()), grant=grant).reason == "ROLE_NOT_ALLOWED"
    assert client.refusal("CreateAccounts", accounts=[{"name": unique(), "test": True}]).reason == "ROLE_NOT_ALLOWED"
    parent = unique()
    pair = [{"name": parent}, {"name": unique(), "parent": parent, "test": True}]
    assert client.refusal("CreateAccounts", accounts=pair).reason == "ROLE_NOT_ALLOWED"


def test_it_manages_the_limits_of_an_account_that_has_special_terms(site):
    client = site.client("accounts")
    account = site.admin.create(unique(), group="half", ratios={"*": "2"}, credit_line_quota=50, shadow=True)
    client.update(account, budgets={"b": {"limit_quota": 5}}, requests_per_minute=3, credit_line_quota=20, shadow=False)
    assert client.GetBalance(account=account).available_quota == 5
    assert client.refusal("UpdateAccount", **new_rules(account, ratios={})).reason == "ROLE_NOT_ALLOWED"


def test_it_can_stop_an_unlimited_wallet_and_cannot_loosen_it(site):
    client = site.client("accounts")
    account = site.admin.create(unique(), unlimited=True, budgets={"cap": {"limit_quota": 5}})
    assert client.update(account, disabled=True).account.rules.disabled
    for rules in ({"budgets": {}}, {"disabled": False}):
        assert client.refusal("UpdateAccount", **new_rules(account, **rules)).reason == "ROLE_NOT_ALLOWED"


def test_it_gives_out_only_its_own_groups(site):
    client, upgrader = site.client("accounts"), site.client("accounts", groups=["half"])
    cheap = site.admin.create(unique(), group="half")
    account = site.admin.create(unique(), parent=cheap, group="default", allowed_groups=["default"])
    for rules in ({"group": ""}, {"allowed_groups": []}, {"allowed_groups": ["default", "h*"]}):
        assert client.refusal("UpdateAccount", **new_rules(account, **rules)).reason == "ROLE_NOT_ALLOWED"
    assert upgrader.update(account, group="half", allowed_groups=["default", "half"]).account.group == "half"
