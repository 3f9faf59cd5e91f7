"""A ledger with prices, one rich account and a journal in memory, on a clock that the test sets."""

from quotad.admin.starting import start_ledger
from quotad.ledger.commands import operations, upkeep
from quotad.ledger.ledger import record_in
from quotad.ledger.limits import Limits
from quotad.ledger.state.state import State
from quotad.v1.admin_pb2 import CreateAccountsRequest, GetAccountRequest, SetPricesRequest
from quotad.v1.quota_pb2 import BatchRequest, BatchResponse, CommitRequest, ReserveRequest
from tests.simulation.node import answer
from tests.simulation.price_books import DOCUMENTS

START_MS = 1_800_000_000_000
RICH = 10**15


def reserve(tokens=10, account="rich", model="chat", **more):
    """At the first prices, a token of input costs one point."""
    return ReserveRequest(account=account, model=model, estimate={"input_tokens": tokens}, **more)


def commit(reservation_id, tokens=10):
    return CommitRequest(reservation_id=reservation_id, usage={"input_tokens": tokens})


class Desk:
    def __init__(self, state=None, **limits):
        self.now_ms, self.blocks = START_MS, []
        self.ledger = start_ledger(state or State(), Limits(**limits), self._read_record, self.now_ms)
        if state is None:
            self.ask(SetPricesRequest(document=DOCUMENTS["first"]))
            self.create("rich", opening_quota=RICH)

    def ask(self, request):
        response = answer(self.ledger, request, self.now_ms)
        self._sync()
        return response

    def batch(self, verb, requests, scope=None):
        results = []
        for start in range(0, len(requests), 8192):
            batch = BatchRequest(operations=[{verb: request} for request in requests[start : start + 8192]])
            encoded = operations.decide(self.ledger, batch.SerializeToString(), self.now_ms, scope)
            results += BatchResponse.FromString(encoded).results
            self._sync()
        return results

    def create(self, name, **spec):
        response = self.ask(CreateAccountsRequest(accounts=[{"name": name, **spec}]))
        assert not hasattr(response, "reason"), response

    def standing(self, name="rich"):
        return self.ask(GetAccountRequest(account=name))

    def wait(self, time_ms):
        self.now_ms += time_ms
        while upkeep.advance(self.ledger, self.now_ms, None):
            pass
        self._sync()

    def _sync(self):
        if block := self.ledger.take_block():
            self.blocks.append(block)

    def _read_record(self, sequence):
        block = next(block for block in self.blocks if block.last >= sequence)
        return record_in(block.records, sequence - block.first)
