"""Plans, windows from first use, rollover and raises, on a clock that the test sets."""

import itertools

import pytest

from quotad.ledger.records.snapshot_read import load
from quotad.v1.admin_pb2 import CancelGrantRequest, CreateGrantRequest, UpdateAccountRequest
from quotad.v1.plan_pb2 import DeletePlanRequest, ListPlansRequest, SetPlanRequest
from quotad.v1.quota_pb2 import ChargeRequest
from tests.ledger.desk import RICH, commit, reserve
from tests.simulation.disks import saved

HOUR_MS = 3_600_000
DAY_MS = 24 * HOUR_MS
MONTH, DAY = {"unit": "PERIOD_UNIT_MONTH"}, {"unit": "PERIOD_UNIT_DAY"}
FIVE_HOURS = {"every": {"seconds": 5 * 3600}}
_ids = itertools.count()


def set_plan(desk, name, quota=0, per=MONTH, rollover=0, **rules):
    grant = {"quota": quota, "renewal": per, "rollover_quota": rollover} if quota else None
    return desk.ask(SetPlanRequest(plan={"name": name, "rules": rules, "grant": grant}))


def update(desk, account="ann", **rules):
    return desk.ask(UpdateAccountRequest(account=account, rules=rules, update_mask={"paths": list(rules)}))


def ahead(desk, time_ms):
    return {"seconds": (desk.now_ms + time_ms) // 1000}


def spend(desk, quota, account="ann"):
    desk.ask(ChargeRequest(request_id=str(next(_ids)), account=account, flat={"quota": quota, "label": "x"}))


def available(desk, account="ann"):
    return desk.standing(account).account.available_quota


def test_a_plan_grants_from_when_the_account_joined(desk):
    set_plan(desk, "pro", 100)
    desk.create("ann", rules={"plan": "pro"})
    spend(desk, 30)
    desk.wait(31 * DAY_MS - 1)
    assert available(desk) == 70
    desk.wait(1)
    assert available(desk) == 100


def test_changing_plan_keeps_what_was_spent_and_grants_no_period_twice(desk):
    for name, quota, per in [("small", 100, MONTH), ("large", 300, MONTH), ("daily", 5, DAY)]:
        set_plan(desk, name, quota, per)
    desk.create("ann", rules={"plan": "small"})
    spend(desk, 30)
    left = [update(desk, plan=plan).account.available_quota for plan in ["large", "small", "", "large", "daily"]]
    assert left == [270, 70, 0, 270, 0]
    desk.wait(DAY_MS)
    assert available(desk) == 5
    spend(desk, 5)
    assert update(desk, plan="small").account.available_quota == 70


def test_budgets_count_on_through_changes_of_plan(desk):
    set_plan(desk, "a", budgets={"cap": {"limit_quota": 100, "period": FIVE_HOURS}})
    desk.wait(1000)
    set_plan(desk, "b", budgets={"other name": {"limit_quota": 500, "period": FIVE_HOURS}})
    set_plan(desk, "none", requests_per_minute=5)
    update(desk, "rich", plan="a")
    spend(desk, 60, "rich")
    assert update(desk, "rich", plan="b").account.available_quota == 440
    assert update(desk, "rich", plan="none").account.available_quota == RICH - 60
    assert not desk.standing().budgets
    assert saved(load(saved(desk.ledger.state))) == saved(desk.ledger.state)
    assert update(desk, "rich", plan="a").account.available_quota == 40


def test_an_edit_binds_the_next_request_and_writes_one_record(desk):
    set_plan(desk, "pro", 100, allowed_models=["chat"])
    for number in range(50):
        desk.create(f"user{number}", rules={"plan": "pro"})
    desk.create("key", parent="user7")
    desk.wait(1)
    before = desk.ledger.state.sequence
    assert set_plan(desk, "pro", 150, group="half", allowed_models=["chat-long"]).plan.accounts == 50
    assert desk.ledger.state.sequence == before + 1
    assert desk.ask(reserve(10, "user3")).reason == "MODEL_NOT_ALLOWED"
    held = desk.ask(reserve(10, "key", "chat-long"))
    assert held.held_quota == desk.ask(reserve(10, model="chat-long", group="half")).held_quota
    assert held.held_quota + held.available_quota == 150


def test_an_accounts_own_rules_override_its_plans(desk):
    set_plan(desk, "pro", allowed_models=["chat"], budgets={"cap": {"limit_quota": 10, "soft": True}})
    account = update(desk, "rich", plan="pro", allowed_models=["image"], budgets={"cap": {"limit_quota": 7}}).account
    assert list(account.rules_in_effect.allowed_models) == ["image"] and account.available_quota == 7


def test_a_plan_renews_only_as_far_as_it_is_paid_for(desk):
    set_plan(desk, "pro", 100)
    desk.create("ann", opening_quota=1, rules={"plan": "pro", "paid_until_time": ahead(desk, 10 * DAY_MS)})
    spend(desk, 30)
    desk.wait(10 * DAY_MS)
    assert available(desk) == 1
    assert update(desk, paid_until_time=ahead(desk, 21 * DAY_MS)).account.available_quota == 71
    desk.wait(100 * DAY_MS)
    assert available(desk) == 1
    assert update(desk, paid_until_time=ahead(desk, 20 * DAY_MS)).account.available_quota == 101
    spend(desk, 100)
    desk.wait(19 * DAY_MS)
    assert available(desk) == 1


def test_a_plan_with_no_grant_stops_its_account_when_unpaid(desk):
    set_plan(desk, "flat", requests_per_minute=100)
    update(desk, "rich", plan="flat", paid_until_time=ahead(desk, DAY_MS))
    desk.wait(DAY_MS)
    assert desk.ask(reserve()).reason == "ACCOUNT_EXPIRED"
    update(desk, "rich", paid_until_time=ahead(desk, DAY_MS))
    assert desk.ask(reserve()).held_quota == 10


def test_a_downgrade_leaves_what_is_held(desk):
    set_plan(desk, "small", 10)
    set_plan(desk, "large", 100)
    desk.create("ann", rules={"plan": "large"})
    id = desk.ask(reserve(60, "ann")).reservation_id
    assert update(desk, plan="small").account.balance_quota == 60
    desk.ask(commit(id, 60))
    assert update(desk, plan="large").account.balance_quota == 40


def test_cancelling_a_plans_grant_ends_one_period(desk):
    set_plan(desk, "pro", 100, DAY)
    desk.create("ann", rules={"plan": "pro"})
    assert desk.ask(CancelGrantRequest(account="ann", id="plan:pro")).expired_quota == 100
    assert update(desk, disabled=False, requests_per_minute=9).account.available_quota == 0
    desk.wait(DAY_MS)
    assert available(desk) == 100


@pytest.mark.parametrize("by_plan", [False, True])
def test_unused_credit_rolls_over_up_to_its_cap(desk, by_plan):
    set_plan(desk, "pro", 100, FIVE_HOURS, rollover=150)
    desk.create("ann", rules={"plan": "pro" * by_plan})
    if not by_plan:
        grant = {"id": "g", "quota": 100, "renewal": FIVE_HOURS, "rollover_quota": 150}
        desk.ask(CreateGrantRequest(account="ann", grant=grant))
    spend(desk, 30)
    balances = []
    for _ in range(3):
        desk.wait(5 * HOUR_MS)
        balances.append(available(desk))
    assert balances == [170, 250, 250]


def test_credit_that_rolled_over_is_not_spent_again_by_a_late_commit(desk):
    desk.create("ann")
    grant = {"id": "g", "quota": 100, "renewal": FIVE_HOURS, "rollover_quota": 100}
    desk.ask(CreateGrantRequest(account="ann", grant=grant))
    id = desk.ask(reserve(10, "ann", ttl={"seconds": 1})).reservation_id
    desk.wait(5 * HOUR_MS)
    assert desk.ask(commit(id, 50)).available_quota == 150


def test_a_window_opens_at_first_use(desk):
    update(desk, "rich", budgets={"5h": {"limit_quota": 100, "period": FIVE_HOURS | {"from_first_use": True}}})
    for _ in range(2):
        desk.wait(5 * HOUR_MS - 1000)
        assert not desk.standing().budgets[0].HasField("end_time")
        assert desk.ask(reserve(101)).reason == "BUDGET_EXCEEDED"
        desk.wait(500)
        desk.ask(commit(desk.ask(reserve(100)).reservation_id, 100))
        desk.wait(2000)  # A fixed grid would start again here.
        (result,) = desk.batch("reserve", [reserve(1)])
        assert result.status.retry_delay.ToMilliseconds() == 5 * HOUR_MS - 2000
        desk.wait(5 * HOUR_MS - 2000)
        assert available(desk, "rich") == 100


@pytest.mark.parametrize("by_plan", [False, True])
def test_a_raise_ends_at_its_time(desk, by_plan):
    budgets = {"cap": {"limit_quota": 100}}
    set_plan(desk, "pro", budgets=budgets)
    update(desk, "rich", **({"plan": "pro"} if by_plan else {"budgets": budgets}))
    update(desk, "rich", raises={"cap": {"extra_quota": 50, "expire_time": ahead(desk, HOUR_MS)}})
    spend(desk, 70, "rich")
    desk.wait(HOUR_MS - 1)
    assert (available(desk, "rich"), desk.standing().budgets[0].raised.extra_quota) == (80, 50)
    desk.wait(1)
    assert available(desk, "rich") == 30
    assert not update(desk, "rich", requests_per_minute=5).account.rules.raises


def test_what_cannot_work_is_refused(desk):
    set_plan(desk, "pro", 100)
    desk.create("ann", rules={"plan": "pro"})
    desk.create("key", parent="ann")
    refusals = {
        "unknown plan": update(desk, plan="none"),
        "needs an account with a wallet": update(desk, "key", plan="pro"),
        "needs a plan": update(desk, "rich", paid_until_time=ahead(desk, DAY_MS)),
        "no such budget": update(desk, raises={"cap": {"extra_quota": 1, "expire_time": ahead(desk, DAY_MS)}}),
        "needs a length": update(desk, budgets={"a": {"period": DAY | {"from_first_use": True}}}),
        "cannot set unlimited": set_plan(desk, "free", unlimited=True),
        "needs a renewal": set_plan(desk, "once", 100, None),
        "has accounts on it": desk.ask(DeletePlanRequest(name="pro")),
        "has changed since": desk.ask(SetPlanRequest(plan={"name": "pro", "version": 7})),
    }
    assert {words for words, refusal in refusals.items() if words not in refusal.message} == set()
    update(desk, plan="")
    desk.ask(DeletePlanRequest(name="pro"))
    assert not desk.ask(ListPlansRequest()).plans


def test_a_store_of_format_1_takes_none_of_it(desk):
    desk.ledger.journal_format = 1
    rollover = {"id": "g", "quota": 1, "renewal": DAY, "rollover_quota": 1}
    refusals = [
        set_plan(desk, "pro"),
        update(desk, "rich", budgets={"a": {"period": FIVE_HOURS | {"from_first_use": True}}}),
        update(desk, "rich", raises={"a": {"extra_quota": 1}}),
        desk.ask(CreateGrantRequest(account="rich", grant=rollover)),
        desk.ask(UpdateAccountRequest(account="rich", label="Rich")),
    ]
    assert {refusal.reason for refusal in refusals} == {"STORE_NOT_UPGRADED"}
