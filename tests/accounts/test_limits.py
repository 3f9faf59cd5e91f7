"""Budgets, rate limits, affordable output, shadow mode and alerts."""

import json
import random
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime
from zoneinfo import ZoneInfo

import grpc
import pytest

from tests.support.calls import eventually


def budgets(site, name):
    return {each["name"]: each for each in site.json("show", name)["budgets"]}


def test_show_names_the_limit_that_binds(site):
    org = site.new("--credit", 1000)
    key = site.new("--parent", org)
    assert f"Available: 1,000 ($0.002). The limit that binds is the wallet of {org}." in site.account("show", key)
    site.account("limit", org, "--spend", 500, "--per", "month")
    site.account("limit", key, "--spend", 100, "--per", "day", "--model", "other")
    site.reserve(key, 50)
    assert f'450 ($0.0009). The limit that binds is budget "month" of {org}.' in site.account("show", key)
    assert f'budget "day other" of {key}.' in site.account("show", key, "--model", "other")
    site.account("disable", org)
    assert f'Paid requests are refused now: account "{org}" is disabled' in site.account("show", key)


def test_several_budgets_each_count_their_own_models(site):
    name = site.new("--credit", 1000, "--spend", 100)
    site.account("limit", name, "--spend", 10, "--per", "5h", "--model", "m-*", "--budget", "minis")
    site.spend(name, 10, "m-mini")
    refusal = site.refused(name, 1, "m-mini")
    assert (refusal.reason, refusal.metadata["budget"]) == ("BUDGET_EXCEEDED", "minis")
    assert 4 * 3_600_000 < refusal.retry_ms <= 5 * 3_600_000
    assert site.refused(name, 91).metadata["budget"] == "total"
    site.account("limit", name, "--remove", "minis", "--remove", "total")
    assert site.spend(name, 900, "m-mini").available_quota == 90


def test_raising_a_budget_keeps_its_zone_and_what_it_has_spent(site):
    name = site.new("--credit", 1000)
    site.account("limit", name, "--spend", 100, "--per", "month", "--time-zone", "Asia/Tokyo", "--start", "2020-01-15")
    site.spend(name, 60)
    site.account("limit", name, "--spend", 200, "--per", "month")
    assert site.available(name) == 140
    end = datetime.fromisoformat(budgets(site, name)["month"]["end_time"]).astimezone(ZoneInfo("Asia/Tokyo"))
    assert (end.day, end.hour) == (15, 0)
    assert "counts again from zero" in site.account("limit", name, "--budget", "month", "--time-zone", "UTC")


def test_a_soft_budget_only_warns(site):
    name = site.new("--credit", 100, "--spend", 10, "--soft")
    assert site.reserve(name, 11).waived_reason == "BUDGET_EXCEEDED"
    site.account("limit", name, "--hard")
    assert site.refused(name, 1).reason == "BUDGET_EXCEEDED"


def test_requests_per_minute_are_shared_by_the_keys_beneath(site):
    org = site.new("--credit", 100, "--requests-per-minute", 2)
    keys = [site.new("--parent", org) for _ in range(2)]
    for key in keys:
        site.spend(key, 1)
    refusal = site.refused(keys[0], 1)
    assert refusal.reason == "RATE_LIMITED" and 0 < refusal.retry_ms <= 60_000
    assert f"{org}: 2 of 2 requests a minute" in site.account("show", keys[1])
    site.account("limit", org, "--requests-per-minute", 0)
    assert site.reserve(keys[0], 1).held_quota == 1


def test_commit_corrects_the_token_count(site):
    name = site.new("--credit", 1000, "--tokens-per-minute", 100)
    hold = site.reserve(name, 90)
    assert site.refused(name, 20).reason == "RATE_LIMITED"
    site.commit(hold, 80)
    assert site.reserve(name, 20).held_quota == 20


def test_open_reservations_are_limited(site):
    name = site.new("--credit", 100, "--open-reservations", 1)
    hold = site.reserve(name, 1)
    assert site.refused(name, 1).retry_ms
    site.release(hold)
    assert site.reserve(name, 1).held_quota == 1


def test_the_last_point_is_spendable_and_not_overspent(site):
    name = site.new("--credit", 110)
    hold = site.reserve(name, 10, output=4096, fit_output=True)
    assert (hold.max_output_tokens, hold.held_quota) == (50, 110)
    assert site.commit(hold, 10, output=50).available_quota == 0
    assert site.refused(name, 0, output=1, fit_output=True).reason == "INSUFFICIENT_QUOTA"


def test_shadow_mode_admits_everything_and_counts_what_it_would_refuse(site):
    org = site.new("--shadow")
    key = site.new("--parent", org)
    hold = site.reserve(key, 50)
    assert hold.waived_reason == "INSUFFICIENT_QUOTA"
    site.commit(hold, 50)
    assert "Admitted only by shadow mode:\n  1 INSUFFICIENT_QUOTA" in site.account("show", org)
    site.account("set", org, "--no-shadow")
    assert (site.refused(key, 1).reason, site.balance(org)) == ("INSUFFICIENT_QUOTA", -50)


@pytest.mark.parametrize("tightest", ["wallet", "org", "team", "keys"])
def test_sibling_keys_never_pass_any_level(site, tightest):
    limits = {"wallet": 4000, "org": 4000, "team": 4000, "keys": 1000} | {tightest: 200 if tightest == "keys" else 900}
    org = site.new("--credit", limits["wallet"], "--spend", limits["org"])
    team = site.new("--parent", org, "--spend", limits["team"], "--per", "100d")
    keys = [site.new("--parent", team, "--spend", limits["keys"]) for _ in range(4)]

    def spend_until_refused(seed):
        chance, spent = random.Random(seed), 0
        while True:
            points = chance.randint(1, 20)
            try:
                hold = site.reserve(keys[seed % 4], points)
            except grpc.RpcError as error:
                assert error.code() == grpc.StatusCode.RESOURCE_EXHAUSTED
                return spent
            spent += site.commit(hold, chance.randint(1, points)).charged_quota

    with ThreadPoolExecutor(16) as pool:
        spent = list(pool.map(spend_until_refused, range(16)))
    ceiling = min(limits["wallet"], limits["org"], limits["team"], 4 * limits["keys"])
    assert ceiling - 16 * 20 < sum(spent) <= ceiling
    assert site.balance(org) == limits["wallet"] - sum(spent)
    for index, key in enumerate(keys):
        counted = [each["spent_quota"] for each in site.json("show", key)["budgets"]]
        assert counted == [sum(spent[index::4]), sum(spent), sum(spent)]
        assert counted[0] <= limits["keys"]


def alerts(site, *flags):
    return [json.loads(line) for line in site.quotad("alerts", "--json", *flags).stdout.splitlines()]


def test_each_alert_is_raised_once_and_a_reader_can_resume(site):
    name = site.new("--credit", 100, "--low-balance", 30, "--spend", 90, "--alert-percent", 50)
    for points in (45, 25, 20, 20, 20):
        site.fee(name, points)
    site.account("credit", name, 100)
    site.account("limit", name, "--remove", "total")
    site.reserve(name, 1, ttl={"nanos": 50_000_000})
    eventually(lambda: len(alerts(site, "--under", name)) >= 5)
    raised = alerts(site, "--under", name)
    kinds = [each["kind"].removeprefix("ALERT_KIND_") for each in raised]
    assert kinds == ["BUDGET_THRESHOLD", "LOW_BALANCE", "BUDGET_SPENT", "DEBT", "HOLD_EXPIRED"]
    assert alerts(site, "--under", name, "--after", raised[2]["sequence"]) == raised[3:]
    assert f"{name}: in debt: the balance is -10" in site.quotad("alerts", "--under", name).stdout


def test_following_alerts_through_a_restart(start, tmp_path):
    data = tmp_path / "data"
    command = [sys.executable, "-m", "quotad", "alerts", "--follow", "--json", "--data", data]
    with start(data) as site:
        first, second, third = site.new(), site.new(), site.new()
        site.fee(first, 1)
        with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as reader:
            assert json.loads(reader.stdout.readline())["account"] == first
            site.fee(second, 1)
            last = json.loads(reader.stdout.readline())
            site.daemon.kill()
            assert f"Resume with --after {last['sequence']}." in reader.stderr.read()
    with start(data) as site:
        site.fee(third, 1)
        assert [each["account"] for each in alerts(site, "--after", last["sequence"])] == [third]
