"""A debit that arrives while a grant is all held makes debt. The grant must not lapse with that unpaid."""

import pytest

from quotad.v1.admin_pb2 import CreateGrantRequest, DebitRequest
from tests.ledger.desk import START_MS, commit, reserve

IN_A_MINUTE = {"seconds": START_MS // 1000 + 60}


@pytest.mark.parametrize(
    ("terms", "balance"),
    [
        ({"expire_time": IN_A_MINUTE}, 0),
        ({"renewal": {"every": {"seconds": 60}}}, 100),
        ({"expire_time": IN_A_MINUTE, "models": ["chat"]}, -30),
    ],
)
def test_an_ending_grant_pays_off_debt_unless_it_is_scoped(desk, terms, balance):
    desk.create("a")
    desk.ask(CreateGrantRequest(account="a", grant={"id": "g", "quota": 100, **terms}))
    small, large = (desk.ask(reserve(tokens, "a")).reservation_id for tokens in (10, 90))
    desk.ask(DebitRequest(id="d", account="a", quota=30, allow_debt=True))
    desk.ask(commit(small, 10))
    assert desk.ask(commit(large, 20)).available_quota == 40
    desk.wait(60_000)
    assert desk.standing("a").account.balance_quota == balance
