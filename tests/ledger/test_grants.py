"""A grant pays for all that it covers before cash or debt does."""

import pytest

from quotad.v1.admin_pb2 import CancelGrantRequest, CreateGrantRequest, RefundRequest
from quotad.v1.quota_pb2 import ReleaseRequest
from tests.ledger.desk import HOUR_MS, charge, commit, reserve


def grant(desk, id="trial", quota=1000, lasts_s=3600, **terms):
    expiry = {"expire_time": {"seconds": desk.now_ms // 1000 + lasts_s}} if lasts_s else {}
    assert desk.ask(CreateGrantRequest(account="a", grant={"id": id, "quota": quota, **expiry, **terms})).balance_quota


def hold(desk, quota, **more):
    return desk.ask(reserve(quota, "a", **more)).reservation_id


def balance_after(desk, time_ms):
    desk.restart()
    desk.wait(time_ms)
    return desk.standing("a").account.balance_quota


def test_it_pays_beyond_a_hold_while_another_is_open(desk):
    desk.create("a")
    grant(desk, models=["chat"])
    first, second = hold(desk, 500), hold(desk, 500)
    assert desk.ask(commit(first, 800)).available_quota == -300
    desk.restart()
    assert desk.ask(ReleaseRequest(reservation_id=second)).available_quota == 200
    assert balance_after(desk, HOUR_MS) == 0


def test_it_pays_for_a_hold_that_was_taken_on_cash(desk):
    desk.create("a", opening_quota=1000)
    grant(desk)
    first, second = hold(desk, 1000), hold(desk, 1000)
    desk.ask(commit(second, 400))
    desk.ask(ReleaseRequest(reservation_id=first))
    assert balance_after(desk, HOUR_MS) == 1000


def test_a_charge_leaves_another_hold_the_only_grant_that_covers_it(desk):
    desk.create("a")
    grant(desk, "any", priority=1)
    grant(desk, "long", models=["chat-long"])
    first, second = hold(desk, 1000), hold(desk, 10, model="chat-long")
    desk.ask(commit(second, 10))
    desk.ask(commit(first, 1000))
    assert balance_after(desk, HOUR_MS) == 0


@pytest.mark.parametrize("ttl_s", [60, 7200])
def test_commits_after_its_end_draw_together_on_what_lapsed(desk, ttl_s):
    desk.create("a")
    grant(desk)
    first, second = (hold(desk, 400, ttl={"seconds": ttl_s}) for _ in range(2))
    desk.wait(HOUR_MS)
    desk.ask(commit(first, 800))
    desk.ask(commit(second, 500))
    assert balance_after(desk, 0) == -300


def test_what_lapsed_pays_for_nothing_that_came_later_or_earlier(desk):
    desk.create("a", opening_quota=1000)
    before = hold(desk, 100)
    grant(desk)
    desk.wait(HOUR_MS)
    for request in commit(before, 100), commit(hold(desk, 20), 20), charge("c", 3, "a"):
        desk.ask(request)
    assert balance_after(desk, 0) == 877


def test_a_cancelled_subscription_pays_no_late_commit(desk):
    desk.create("a")
    grant(desk, lasts_s=0, renewal={"every": {"seconds": 3600}})
    held = hold(desk, 800)
    desk.wait(HOUR_MS)
    desk.ask(CancelGrantRequest(account="a", id="trial"))
    desk.ask(commit(held, 800))
    assert balance_after(desk, 0) == -800


def test_a_store_of_format_1_gets_only_records_that_its_old_readers_can_apply(desk):
    desk.ledger.journal_format = 1
    desk.create("a")
    grant(desk)
    first, second = hold(desk, 500), hold(desk, 500)
    desk.ask(commit(first, 800))
    assert desk.ask(charge("c")) == desk.ask(charge("c"))
    desk.wait(2 * HOUR_MS)
    desk.ask(commit(second, 100))
    assert [sum(share.quota for share in receipt.shares) for receipt in desk.records("receipt")] == [500, 0, 0]
    assert desk.records("charges_forgotten")
    assert not desk.records("generation_opened")


def test_spent_grants_leave_memory_and_still_take_refunds_or_are_cancelled(desk):
    desk.create("a")
    receipts = []
    for number in range(60):
        grant(desk, str(number), 10, lasts_s=0, models=["chat"])
        receipts.append(desk.ask(charge(str(number), 10, "a")).receipt_id)
    desk.restart()
    assert len(desk.ledger.state.account("a").grants.pots) < 20
    assert desk.ask(RefundRequest(id="r0", receipt_id=receipts[0])).expired_quota == 0
    assert [(each.grant.id, each.remaining_quota) for each in desk.standing("a").grants] == [("0", 10)]
    assert desk.ask(CancelGrantRequest(account="a", id="1")).balance_quota == 10
    assert desk.ask(RefundRequest(id="r1", receipt_id=receipts[1])).expired_quota == 10
    desk.restart()
