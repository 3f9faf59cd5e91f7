from datetime import datetime
from random import Random

import pytest

from quotad.ledger.commands.periods import period_end_ms
from quotad.v1.account_pb2 import PERIOD_UNIT_DAY as DAY
from quotad.v1.account_pb2 import PERIOD_UNIT_MONTH as MONTH
from quotad.v1.account_pb2 import PERIOD_UNIT_WEEK as WEEK
from quotad.v1.account_pb2 import Period
from quotad.v1.admin_pb2 import CreateGrantRequest
from tests.ledger.desk import commit, reserve
from tests.simulation.model.periods import next_boundary_ms

DAY_MS = 86_400_000
# Gaps at midnight, half-hour shifts, two-hour shifts, odd offsets, summer time that pauses, and a skipped day.
ZONES = [
    "",
    "Europe/Berlin",
    "America/Santiago",
    "America/Havana",
    "America/Nuuk",
    "Australia/Lord_Howe",
    "Antarctica/Troll",
    "Asia/Kathmandu",
    "Pacific/Chatham",
    "Africa/Casablanca",
    "Pacific/Apia",
]


def ms(text):
    return round(datetime.fromisoformat(text).timestamp() * 1000)


def period(unit, zone, start=None):
    return Period(unit=unit, time_zone=zone, start_time=start and datetime.fromisoformat(start))


@pytest.mark.parametrize(
    ("given", "now", "end"),
    [
        (period(DAY, "Europe/Berlin"), "2027-03-28T00:00+01:00", "2027-03-29T00:00+02:00"),
        (period(DAY, "Europe/Berlin"), "2027-10-31T00:00+02:00", "2027-11-01T00:00+01:00"),
        # 02:30 is skipped, and then comes twice.
        (period(DAY, "Europe/Berlin", "2027-01-01T02:30+01:00"), "2027-03-27T12:00Z", "2027-03-28T03:30+02:00"),
        (period(DAY, "Europe/Berlin", "2027-01-01T02:30+01:00"), "2027-10-30T12:00Z", "2027-10-31T02:30+02:00"),
        (period(DAY, "Europe/Berlin", "2027-01-01T02:30+01:00"), "2027-10-31T02:10+01:00", "2027-11-01T02:30+01:00"),
        (period(DAY, "America/Santiago"), "2024-09-07T12:00-04:00", "2024-09-08T01:00-03:00"),
        (period(DAY, "Pacific/Apia"), "2011-12-29T12:00-10:00", "2011-12-31T00:00+14:00"),
        (period(WEEK, "Asia/Kathmandu"), "2027-01-03T23:59+05:45", "2027-01-04T00:00+05:45"),
        (period(MONTH, ""), "2027-12-31T23:59:59.999Z", "2028-01-01T00:00Z"),
        (period(MONTH, "", "2027-01-31T09:00Z"), "2027-02-01T00:00Z", "2027-02-28T09:00Z"),
        (period(MONTH, "", "2027-01-31T09:00Z"), "2027-02-28T09:00Z", "2027-03-31T09:00Z"),
        (period(MONTH, "", "2027-01-31T09:00Z"), "2028-02-01T00:00Z", "2028-02-29T09:00Z"),
        (Period(every={"seconds": 7}, start_time={"seconds": 100}), "1970-01-01T00:00:03Z", "1970-01-01T00:00:09Z"),
    ],
)
def test_known_boundaries(given, now, end):
    assert period_end_ms(given.SerializeToString(), ms(now)) == ms(end)


@pytest.mark.parametrize("zone", ZONES)
@pytest.mark.parametrize("unit", [DAY, WEEK, MONTH])
def test_a_year_of_boundaries_agrees_with_the_model(zone, unit):
    random = Random(f"{zone}{unit}")
    for start in (None, "2026-01-31T00:45Z", "2026-03-30T01:15:00.5Z", "2030-08-29T13:30Z"):
        given, now_ms = period(unit, zone, start), ms(random.choice(["2011-03-01T00:00Z", "2027-03-01T00:00Z"]))
        last_ms = now_ms + 370 * DAY_MS
        while now_ms < last_ms:
            end_ms = period_end_ms(given.SerializeToString(), now_ms)
            assert end_ms == next_boundary_ms(given, now_ms)
            assert (
                period_end_ms(given.SerializeToString(), random.choice([end_ms - 1, (now_ms + end_ms) // 2])) == end_ms
            )
            now_ms = end_ms


def test_years_of_downtime_open_one_period_and_renew_once(desk):
    desk.create("a", rules={"budgets": {"daily": {"limit_quota": 70, "period": period(DAY, "Europe/Berlin")}}})
    desk.ask(CreateGrantRequest(account="a", grant={"id": "plan", "quota": 100, "renewal": period(MONTH, "")}))
    desk.ask(commit(desk.ask(reserve(70, "a")).reservation_id, 70))
    assert desk.ask(reserve(1, "a")).reason == "BUDGET_EXCEEDED"
    before = desk.ledger.state.sequence
    desk.wait(ms("2037-07-15T10:00Z") - desk.now_ms)
    standing = desk.standing("a")
    assert (standing.account.balance_quota, standing.account.available_quota) == (100, 70)
    assert standing.budgets[0].end_time.ToMilliseconds() == ms("2037-07-16T00:00+02:00")
    assert standing.grants[0].end_time.ToMilliseconds() == ms("2037-08-01T00:00Z")
    assert desk.ledger.state.sequence - before == 4


def test_a_grant_ends_on_time_while_upkeep_is_behind(desk):
    names = [f"a{number}" for number in range(100)]
    for name in names:
        desk.create(name)
        grant = {"id": "trial", "quota": 100, "expire_time": {"seconds": desk.now_ms // 1000 + 1}}
        assert desk.ask(CreateGrantRequest(account=name, grant=grant)).balance_quota == 100
    desk.now_ms += 1000
    results = desk.batch("reserve", [reserve(1, name) for name in names])
    assert {result.status.reason for result in results} == {"INSUFFICIENT_QUOTA"}


@pytest.mark.parametrize(
    "rules",
    [
        {"requests_per_minute": 3},
        {"tokens_per_minute": 35},
        {"budgets": {"b": {"limit_quota": 35, "period": period(DAY, "Pacific/Chatham")}}},
    ],
)
def test_the_retry_delay_is_exact(desk, rules):
    desk.create("a", parent="rich", rules=rules)
    for _ in range(3):
        desk.ask(commit(desk.ask(reserve(10, "a")).reservation_id))
        desk.wait(7001)
    desk.wait(desk.ask(reserve(20, "a")).retry_delay.ToMilliseconds() - 1)
    assert desk.ask(reserve(20, "a")).retry_delay.ToMilliseconds() == 1
    desk.wait(1)
    assert desk.ask(reserve(20, "a")).held_quota == 20
