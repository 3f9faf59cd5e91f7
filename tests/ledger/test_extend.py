from quotad.v1.quota_pb2 import ExtendRequest
from tests.ledger.desk import reserve


def test_a_hold_brings_no_room_into_a_budget_that_it_was_outside(desk):
    desk.create("a", parent="rich", rules={"budgets": {"b": {"limit_quota": 10, "models": ["chat"]}}})
    id = desk.ask(reserve(20, "a", "chat-long")).reservation_id
    assert desk.ask(ExtendRequest(reservation_id=id, model="chat")).reason == "BUDGET_EXCEEDED"
    assert desk.ask(ExtendRequest(reservation_id=id, model="chat", estimate={"input_tokens": 10})).held_quota == 10
    assert desk.standing("a").budgets[0].held_quota == 10
