"""A long Batch pauses for other calls, and still runs in order."""

from quotad.rpc.auth import Bearer
from quotad.rpc.quota_service import quota_handlers
from quotad.rpc.turns import Turns
from quotad.v1.quota_pb2 import BatchRequest, BatchResponse, ReserveResponse
from quotad.v1.token_pb2 import ROLE_GATEWAY, Token
from tests.ledger.desk import RICH, Desk, reserve

MANY = 8192
UNAVAILABLE = 14


class Loop:
    """Its ledger has budgets that take long to check, so no machine runs a whole Batch in one slice."""

    def __init__(self):
        desk, self.ready, self.outcomes = Desk(), [], {}
        budgets = {name: {"limit_quota": RICH, "models": [f"*{n}*" for n in range(500)]} for name in "ab"}
        desk.create("slow", opening_quota=MANY, rules={"budgets": budgets})
        self.turns = Turns(self.ready.append, self._fail)
        self.handlers = quota_handlers(desk.ledger, self.turns)

    def call(self, name, method, request):
        bearer = Bearer(Token(name="gateway", role=ROLE_GATEWAY), None)
        answer = self.handlers[f"/quotad.v1.QuotaService/{method}"].answer(bearer, request.SerializeToString())
        answer.then(lambda outcome: self.outcomes.setdefault(name, outcome))

    def run(self):
        while self.ready:
            self.ready.pop(0)()

    def _fail(self, error):
        raise error


def long_batch():
    return BatchRequest(operations=[{"reserve": reserve(1, "slow")}] * MANY)


def test_a_call_that_comes_later_is_answered_first_even_on_the_same_token():
    loop = Loop()
    loop.call("long", "Batch", long_batch())
    loop.call("short", "Reserve", reserve())
    loop.call("wrong", "Batch", BatchRequest(operations=[{}] * (MANY + 1)))
    loop.run()
    assert list(loop.outcomes) == ["short", "wrong", "long"]
    assert ReserveResponse.FromString(loop.outcomes["short"].body).held_quota == 10
    assert "8192 at most" in loop.outcomes["wrong"].message
    results = BatchResponse.FromString(loop.outcomes["long"].body).results
    assert [result.reserve.available_quota for result in results] == list(reversed(range(MANY)))


def test_what_is_waiting_at_a_stop_is_refused_for_a_retry():
    loop = Loop()
    loop.call("long", "Batch", long_batch())
    loop.turns.stop()
    loop.run()
    assert loop.outcomes["long"].code == UNAVAILABLE
