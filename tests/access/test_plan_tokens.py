"""What `accounts` and confined tokens may do with plans, labels and the search."""

import time

from tests.support.access import new_account, new_rules, unique

DAY = {"unit": "PERIOD_UNIT_DAY"}


def new_plan(site, quota=0, **rules):
    grant = {"quota": quota, "renewal": DAY} if quota else None
    return site.admin.SetPlan(plan={"name": unique("plan"), "grant": grant, "rules": rules}).plan.plan.name


def in_days(days):
    return {"seconds": int(time.time() + days * 86_400)}


def test_a_token_assigns_only_its_plans_and_pays_for_every_period_from_its_daily_amount(site):
    small, large, other = new_plan(site, 100), new_plan(site, 150), new_plan(site, 1)
    shop, name = site.client("accounts", daily_quota=650, plans=[small, large]), unique()
    assert "not one of" in shop.refusal("CreateAccounts", **new_account(name, plan=other)).message
    assert "for ever" in shop.refusal("CreateAccounts", **new_account(name, plan=small)).message

    def created_today():
        tokens = site.admin.ListTokens().tokens
        return next(each.created_today_quota for each in tokens if each.token.name == shop.name)

    shop.create(name, plan=small, paid_until_time=in_days(1.5))
    assert created_today() == 200
    paid = in_days(3.5)
    for _ in range(2):
        shop.update(name, paid_until_time=paid)
        assert created_today() == 400
    assert shop.update(name, plan=large).account.balance_quota == 150
    assert created_today() == 600
    assert shop.refusal("UpdateAccount", **new_rules(name, paid_until_time=in_days(4.5))).reason == (
        "DAILY_QUOTA_EXCEEDED"
    )
    assert "for ever" in shop.refusal("UpdateAccount", **new_rules(name, paid_until_time=None)).message
    assert shop.update(name, plan="").account.balance_quota == 0


def test_a_token_cannot_free_an_unlimited_wallet_from_its_plan(site):
    capped = new_plan(site, budgets={"day": {"limit_quota": 10, "period": DAY}})
    shop = site.client("accounts", plans=[capped])
    name = site.admin.create(unique(), unlimited=True, plan=capped, paid_until_time=in_days(1))
    shop.update(name, paid_until_time=in_days(30))
    for change in ({"plan": ""}, {"paid_until_time": None}, {"budgets": {"day": {"limit_quota": 99}}}):
        assert shop.refusal("UpdateAccount", **new_rules(name, **change)).reason == "ROLE_NOT_ALLOWED"


def test_a_confined_token_sees_only_its_own_plans_accounts_and_labels(site):
    mine, theirs, word = new_plan(site), new_plan(site), unique("Word")
    top, neighbour = site.admin.create(unique(), plan=mine), site.admin.create(unique(), plan=theirs)
    child = site.admin.create(f"{top}/key", parent=top)
    for name in (neighbour, child):
        site.admin.UpdateAccount(account=name, label=f"The {word}")
    viewer = site.client("viewer", account=top)
    assert [(each.plan.name, each.accounts) for each in viewer.ListPlans().plans] == [(mine, 0)]
    assert viewer.refusal("ListPlans", name=theirs).reason == "UNKNOWN_PLAN"
    assert [each.name for each in viewer.FindAccounts(text=word.lower()).accounts] == [child]
    assert [(each.name, each.children) for each in viewer.FindAccounts(children_only=True).accounts] == [(top, 1)]
    assert viewer.refusal("FindAccounts", under=neighbour).reason == "UNKNOWN_ACCOUNT"
    assert dict(viewer.GetLabels(accounts=[neighbour, child, top, "nobody"]).labels) == {child: f"The {word}"}
