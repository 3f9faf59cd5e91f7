"""Plans, labels and the search, as an operator and a gateway use them."""

import json
import uuid

import pytest

from quotad.v1.admin_pb2 import CreateAccountsRequest, FindAccountsRequest
from quotad.v1.quota_pb2 import ChargeRequest, GetBalanceRequest
from tests.accounts.conftest import Site
from tests.support.daemon import running
from tests.support.history import caught_up


def test_a_plan_is_set_applied_edited_and_shown(site):
    plan = uuid.uuid4().hex[:8]
    limits = ("--spend", "40", "--per", "5h", "--first-use", "--group", "gold", "--allow-model", "m*")
    site.quotad("plan", "set", plan, "--grant", "100", "--rollover", "50", *limits)
    name = site.new("--plan", plan, "--paid-until", "40d")
    site.quotad("plan", "set", plan, "--grant", "120", "--requests-per-minute", "9")
    site.account("raise", name, "5h", "5", "--until", "1h")
    shown = site.account("show", name)
    for words in (f"Plan {plan}, paid until", "Group gold, by its plan", "in 5 hours from first use", "is a raise"):
        assert words in shown
    assert "starts with the next request" in shown and "rolls over" in site.quotad("plan", "list").stdout

    site.reserve(name, 10, session={"id": "run", "limit_quota": 25})
    balance = site.daemon.quota.GetBalance(GetBalanceRequest(account=name, session_id="run", itemise=True))
    (budget,), (grant,) = balance.budgets, balance.grants
    assert (budget.name, budget.limit_quota, budget.left_quota) == ("5h", 45, 35) and budget.HasField("reset_time")
    assert (grant.id, grant.quota, grant.left_quota, grant.renews) == (f"plan:{plan}", 120, 110, True)
    assert (balance.session.left_quota, balance.available_quota) == (15, 15)

    assert "has accounts on it" in site.quotad("plan", "delete", plan, status=1).stderr
    site.account("set", name, "--plan", "", "--reason", "cancelled by mail")
    assert "cancelled by mail" in site.quotad("changes", "--under", name).stdout
    site.quotad("plan", "delete", plan)


def test_a_label_is_changed_shown_exported_and_cleared(site, tmp_path):
    name = site.new("--label", "Ann", "--credit", "100")
    site.reserve(name, 1)
    site.account("set", name, "--label", "Ann Lee")
    for command in (("show", name), ("list", "--under", name), ("holds", name)):
        assert "Ann Lee" in site.account(*command)
    file = tmp_path / "accounts.json"
    file.write_text(json.dumps({"version": 1, "accounts": [{"name": name, "label": "Ann Wu"}]}))
    site.account("import", file, "--sync", "--yes")
    assert site.json("show", name)["account"]["label"] == "Ann Wu"
    assert "control character" in site.error("set", name, "--label", "two\nlines")
    assert site.json("set", name, "--label", "")["label"] == ""
    assert not site.json("find", "Ann Wu")


def test_reports_show_labels_and_group_by_session():
    with running("--history", "eager") as daemon:
        site = Site(daemon)
        name = site.new("--label", "Ann Lee")
        daemon.quota.Charge(ChargeRequest(request_id="c", account=name, flat={"quota": 1}, session={"id": "run-7"}))
        caught_up(daemon)
        by_session = ("usage", "--by", "account,session")
        for command in (by_session, ("log",), ("statement", name), ("statement", "--all"), ("alerts",)):
            assert f"{name} (Ann Lee)" in site.quotad(*command).stdout
        assert "run-7" in site.quotad(*by_session).stdout


@pytest.mark.parametrize(
    ("stored", "typed"),
    [
        ("Initech-GmbH-4471", "initech"),
        ("Initech-GmbH-4471", "GMBH-44"),
        ("Großmann ÖL", "GROSSMANN öl"),
        ("ООО Ромашка", "ромашка"),  # noqa: RUF001
        ("株式会社\u3000\uff21\uff22\uff23", "会社 abc"),
        ("Cafe\u0301", "CAF\u00c9"),
    ],
)
def test_any_part_of_a_name_or_label_finds_it(site, stored, typed):
    top = site.new()
    site.account("create", f"{top}/{stored}", "--parent", top)
    labelled = site.new("--parent", top, "--label", stored)
    site.new("--parent", top, "--label", "Somebody else")
    assert [each["name"] for each in site.json("find", typed, "--under", top)] == [f"{top}/{stored}", labelled]


def test_children_come_in_pages_with_the_state_that_they_inherit(site):
    top = site.new()
    children = [{"name": f"{top}/{number}", "parent": top} for number in range(5)]
    site.daemon.admin.CreateAccounts(
        CreateAccountsRequest(accounts=[*children, {"name": top * 2, "parent": f"{top}/0"}])
    )
    site.account("disable", top)
    request = FindAccountsRequest(under=top, children_only=True, page_size=3)
    first = site.daemon.admin.FindAccounts(request)
    request.page_token = first.next_page_token
    last = site.daemon.admin.FindAccounts(request)
    assert [each.children for each in (*first.accounts, *last.accounts)] == [1, 0, 0, 0, 0]
    assert not last.next_page_token
    assert site.account("find", "--under", top, "--children").count("disabled") == 5
