"""Ways in which other quota systems have failed their users."""

import time
from concurrent.futures import ThreadPoolExecutor

from quotad.v1.quota_pb2 import CommitRequest, ExtendRequest
from tests.support.calls import eventually
from tests.support.daemon import refusal_of


def test_concurrent_requests_do_not_overdraw(site):
    org = site.new("--credit", 500)
    keys = [site.new("--parent", org) for _ in range(3)]
    calls = [site.daemon.quota.Reserve.future(site.request(keys[number % 3], 10)) for number in range(150)]
    assert sum(call.exception() is None for call in calls) == 50
    assert site.available(org) == 0


def test_leaked_holds_are_listed_and_freed(site):
    name = site.new("--credit", 100)
    site.reserve(name, 40, ttl={"nanos": 50_000_000})
    leaked = site.reserve(name, 60)
    eventually(lambda: [each["reservation_id"] for each in site.json("holds", name)] == [leaked.reservation_id])
    assert leaked.reservation_id in site.account("holds", name)
    assert site.json("release", leaked.reservation_id) == {"released_quota": 60}
    assert site.available(name) == 100


def test_nothing_is_refunded_twice(site):
    name = site.new("--credit", 100)
    receipt = site.spend(name, 80).receipt_id
    assert [site.json("refund", receipt, "--id", "task")["repeated"] for _ in range(2)] == [False, True]
    assert "0 of it is left" in site.error("refund", receipt)
    hold = site.reserve(name, 10)
    site.release(hold)
    site.release(hold)
    assert site.available(name) == 100


def test_a_huge_count_does_not_wrap_into_a_credit(site):
    name = site.new("--unlimited", "--spend", 1000)
    hold = site.reserve(name, 1)
    for count, reason in ((2**63 - 1, "AMOUNT_OVERFLOW"), (-1, "INVALID_USAGE")):
        request = CommitRequest(reservation_id=hold.reservation_id, usage={"output_tokens": count})
        assert refusal_of(site.daemon.quota.Commit, request).reason == reason
    assert (site.balance(name), site.available(name)) == (0, 999)


def test_saving_settings_erases_no_concurrent_debit(site):
    name = site.new("--credit", 1000, "--spend", 1000)
    with ThreadPoolExecutor(4) as pool:
        charges = [pool.submit(site.spend, name, 3) for _ in range(100)]
        for number in range(8):
            site.account("limit", name, "--spend", 1000 + number)
            site.account("set", name, "--low-balance", number)
    assert sum(charge.result().charged_quota for charge in charges) == 300
    shown = site.json("show", name)
    assert (shown["account"]["balance_quota"], shown["budgets"][0]["spent_quota"]) == (700, 300)


def test_answered_spending_and_limits_survive_a_kill(start, tmp_path):
    with start(tmp_path / "data") as site:
        name = site.new("--credit", 1000, "--spend", 100, "--per", "100d", "--requests-per-minute", 9)
        site.account("grant", name, 50)
        site.spend(name, 30)
        site.reserve(name, 10)
        before = site.json("show", name)
        site.daemon.kill()
    with start(tmp_path / "data") as site:
        assert site.json("show", name) == before


def test_a_cost_above_the_hold_spills_from_the_subscription_into_the_wallet(site):
    name = site.new("--credit", 500_000)
    site.account("grant", name, 100_000, "--per", "30d")
    assert site.commit(site.reserve(name, 60_000), 160_000).charged_quota == 160_000
    shown = site.json("show", name)
    assert (shown["grants"][0]["remaining_quota"], shown["account"]["balance_quota"]) == (0, 440_000)


def test_a_budget_enforces_what_it_recorded_and_rolls_by_itself(site):
    name = site.new("--credit", 1000, "--spend", 100, "--per", "1s")
    hold = site.reserve(name, 100)
    time.sleep(1.05)
    site.commit(hold, 100)  # It counts in the period of its hold.
    assert (site.available(name), site.balance(name)) == (100, 900)


def test_worst_case_holds_need_not_fill_a_budget(site):
    name = site.new("--credit", 10**6, "--spend", 1000)
    holds = [site.reserve(name, 10, output=45) for _ in range(3)]
    more = ExtendRequest(reservation_id=holds[0].reservation_id, estimate={"input_tokens": 10, "output_tokens": 95})
    assert site.daemon.quota.Extend(more).held_quota == 200
    assert site.reserve(name, 10, output=100_000, fit_output=True).max_output_tokens == 295


def test_free_is_free_and_a_paid_fallback_is_not(site):
    name = site.new("--credit", 1000, "--spend", 0)
    hold = site.reserve(name, 500, "free")
    switch = ExtendRequest(reservation_id=hold.reservation_id, model="m")
    assert refusal_of(site.daemon.quota.Extend, switch).reason == "BUDGET_EXCEEDED"
    assert site.commit(hold, 500, model="m").charged_quota == 500
    assert site.json("show", name)["budgets"][0]["spent_quota"] == 500


def test_a_partial_commit_after_the_hold_is_gone_is_booked(site):
    name = site.new("--credit", 100, "--spend", 100)
    hold = site.reserve(name, 80)
    site.account("release", hold.reservation_id)
    assert list(site.commit(hold, 30).marks) == ["late"]
    assert site.json("show", name)["budgets"][0]["spent_quota"] == 30


def test_a_disabled_key_stops_at_once(site):
    key = site.new("--parent", site.new("--credit", 100))
    hold = site.reserve(key, 1)
    site.account("disable", key)
    assert site.refused(key, 1).reason == site.refused(key, 1, "free").reason == "ACCOUNT_DISABLED"
    more = ExtendRequest(reservation_id=hold.reservation_id, estimate={"input_tokens": 2})
    assert refusal_of(site.daemon.quota.Extend, more).reason == "ACCOUNT_DISABLED"
