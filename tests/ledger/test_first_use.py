import pytest

from quotad.v1.admin_pb2 import SetAccountTemplateRequest
from quotad.v1.quota_pb2 import ChargeRequest, ReserveRequest
from tests.ledger.desk import reserve


@pytest.mark.parametrize(
    ("fields", "usage", "reason"),
    [
        ({"model": "typo"}, {}, "UNKNOWN_MODEL"),
        ({"group": "typo"}, {}, "UNKNOWN_GROUP"),
        ({"group": "g" * 257}, {}, "INVALID_FIELD"),
        ({}, {"input_tokens": -1}, "INVALID_USAGE"),
        ({}, {"tool_calls": {"typo": 1}}, "UNPRICED_USAGE"),
    ],
)
def test_a_call_that_cannot_be_priced_creates_no_account(desk, fields, usage, reason):
    desk.ask(SetAccountTemplateRequest(template={"opening_quota": 100}))
    fields = {"request_id": "r", "account": "new", "model": "chat"} | fields
    assert desk.ask(ReserveRequest(estimate=usage, **fields)).reason == reason
    assert desk.ask(ChargeRequest(usage=usage, **fields)).reason == reason
    assert desk.standing("new").reason == "UNKNOWN_ACCOUNT"


def test_a_call_refused_for_money_leaves_an_account_to_credit(desk):
    desk.ask(SetAccountTemplateRequest(template={"opening_quota": 100}))
    assert desk.ask(reserve(101, "new")).reason == "INSUFFICIENT_QUOTA"
    assert desk.standing("new").account.balance_quota == 100
