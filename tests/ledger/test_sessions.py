"""A cap on one run of an agent."""

import pytest

from quotad.ledger.records.snapshot_read import load
from quotad.v1.quota_pb2 import ChargeRequest, ExtendRequest, ReleaseRequest
from tests.ledger.desk import Desk, commit, reserve
from tests.simulation.disks import saved

HOUR_MS = 3_600_000


def run(limit=None, id="run"):
    return {"id": id, "limit_quota": limit}


def spend(desk, points, session, account="rich"):
    return desk.ask(commit(desk.ask(reserve(points, account, session=session)).reservation_id, points))


def test_a_session_counts_holds_and_charges_and_names_itself(desk):
    assert spend(desk, 30, run(100)).available_quota == 70
    held = desk.ask(reserve(50, session=run(100)))
    (result,) = desk.batch("reserve", [reserve(21, session=run(100))])
    assert result.status.reason == "BUDGET_EXCEEDED" and not result.status.HasField("retry_delay")
    assert dict(result.status.metadata) == {
        "session": "run", "account": "rich", "needed": "21", "available": "20", "limit": "100", "spent": "30",
        "held": "50",
    }  # fmt: skip
    assert desk.ask(ReleaseRequest(reservation_id=held.reservation_id)).available_quota == 70
    assert len(desk.ledger.state.accounts) == 1


def test_a_later_request_can_lower_the_limit_and_cannot_raise_it(desk):
    spend(desk, 10, run(100))
    assert desk.ask(reserve(91, session=run(1000))).reason == "BUDGET_EXCEEDED"
    assert desk.ask(reserve(91, session=run())).reason == "BUDGET_EXCEEDED"
    assert spend(desk, 10, run(50)).available_quota == 30
    assert desk.ask(reserve(31, session=run(100))).reason == "BUDGET_EXCEEDED"


def test_a_limit_of_nothing_admits_only_free_models(desk):
    assert desk.ask(reserve(1, session=run(0))).reason == "BUDGET_EXCEEDED"
    assert desk.ask(reserve(1, model="free", session=run(0))).held_quota == 0


def test_ids_belong_to_an_account(desk):
    desk.create("other", opening_quota=1000)
    spend(desk, 100, run(100))
    assert spend(desk, 60, run(100), "other").available_quota == 40


def test_other_limits_still_bind(desk):
    desk.create("poor", opening_quota=10)
    assert desk.ask(reserve(11, "poor", session=run(100))).reason == "INSUFFICIENT_QUOTA"
    assert not len(desk.ledger.state.sessions)


def test_output_is_fitted_to_the_session(desk):
    request = reserve(10, session=run(110), fit_output=True)
    request.estimate.output_tokens = 10_000
    fitted = desk.ask(request)
    assert 100 < fitted.held_quota <= 110 and 0 < fitted.max_output_tokens <= 100


def test_an_extend_is_bound(desk):
    id = desk.ask(reserve(60, session=run(100))).reservation_id
    assert desk.ask(ExtendRequest(reservation_id=id, estimate={"input_tokens": 101})).reason == "BUDGET_EXCEEDED"
    assert desk.ask(ExtendRequest(reservation_id=id, estimate={"input_tokens": 100})).available_quota == 0


def test_served_usage_is_billed_past_the_limit_and_counts(desk):
    id = desk.ask(reserve(10, session=run(100), ttl={"seconds": 1})).reservation_id
    desk.wait(2000)
    assert desk.ask(commit(id, 80)).available_quota == 20
    charge = ChargeRequest(request_id="c", account="rich", flat={"quota": 50, "label": "fee"}, session=run())
    assert desk.ask(charge).available_quota == -30


def test_a_session_is_forgotten_only_once_idle_with_nothing_unsettled():
    desk = Desk(session_idle_ms=HOUR_MS)
    spend(desk, 100, run(100, "done"))
    desk.ask(reserve(10, session=run(100, "open"), ttl={"seconds": 6 * 86_400}))
    abandoned = desk.ask(reserve(10, session=run(100, "abandoned"), ttl={"seconds": 1})).reservation_id
    desk.wait(HOUR_MS - 1)
    assert desk.ask(reserve(1, session=run(100, "done"))).reason == "BUDGET_EXCEEDED"
    desk.wait(2 * HOUR_MS)
    assert len(desk.ledger.state.sessions) == 2
    assert saved(load(saved(desk.ledger.state))) == saved(desk.ledger.state)
    assert desk.ask(commit(abandoned, 10)).available_quota == 90
    assert spend(desk, 100, run(100, "done")).available_quota == 0


def test_sessions_count_against_their_tenant_until_forgotten(desk):
    tenant = desk.ledger.state.account("rich")
    before = tenant.used_bytes
    for result in desk.batch("reserve", [reserve(1, session=run(5, str(number))) for number in range(1000)]):
        desk.ask(commit(result.reserve.reservation_id, 1))
    assert tenant.used_bytes - before >= 100_000
    desk.wait(25 * HOUR_MS)
    assert tenant.used_bytes == before


@pytest.mark.parametrize("session", [run(1, ""), run(1, "x" * 257), run(-1)])
def test_a_bad_session_is_refused(desk, session):
    refusal = desk.ask(reserve(session=session))
    assert refusal.reason == "INVALID_FIELD" and "session." in refusal.message


def test_a_store_of_format_1_refuses_the_cap_and_still_bills(desk):
    desk.ledger.journal_format = 1
    assert desk.ask(reserve(session=run(100))).reason == "STORE_NOT_UPGRADED"
    charge = ChargeRequest(request_id="c", account="rich", flat={"quota": 5, "label": "fee"}, session=run(1))
    assert desk.ask(charge).charged_quota == 5 and not len(desk.ledger.state.sessions)
