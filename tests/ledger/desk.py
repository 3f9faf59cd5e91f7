"""A ledger with prices, one rich account and a journal in memory, on a clock that the test sets."""

from bisect import bisect_left

from quotad.admin.starting import start_ledger
from quotad.journal.v1.journal_pb2 import Records
from quotad.ledger.commands import operations, upkeep
from quotad.ledger.ledger import record_in
from quotad.ledger.limits import Limits
from quotad.ledger.records.apply import replay
from quotad.ledger.records.snapshot_read import load
from quotad.ledger.state.state import State
from quotad.v1.admin_pb2 import CreateAccountsRequest, GetAccountRequest, SetPricesRequest
from quotad.v1.quota_pb2 import BatchRequest, BatchResponse, ChargeRequest, CommitRequest, ReserveRequest
from tests.simulation.disks import saved
from tests.simulation.node import answer
from tests.simulation.price_books import DOCUMENTS

START_MS = 1_800_000_000_000
RICH = 10**15
HOUR_MS = 3_600_000
DAY_MS = 24 * HOUR_MS


def reserve(tokens=10, account="rich", model="chat", **more):
    """At the first prices, a token of input costs one point."""
    return ReserveRequest(account=account, model=model, estimate={"input_tokens": tokens}, **more)


def commit(reservation_id, tokens=10, **more):
    return CommitRequest(reservation_id=reservation_id, usage={"input_tokens": tokens}, **more)


def charge(request_id, tokens=10, account="rich", **more):
    return ChargeRequest(request_id=request_id, account=account, model="chat", usage={"input_tokens": tokens}, **more)


class Desk:
    def __init__(self, state=None, **limits):
        self.now_ms, self.blocks, self.limits = START_MS, [], Limits(**limits)
        self.ledger = start_ledger(state or State(), self.limits, self._read_record, self.now_ms)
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

    def restart(self, after_ms=0):
        """From a snapshot, which must be what the whole journal gives too."""
        self._sync()
        replayed, snapshot = State(), saved(self.ledger.state)
        for block in self.blocks:
            replay(replayed, block.records)
        assert saved(replayed) == snapshot
        self.now_ms += after_ms
        self.ledger = start_ledger(load(snapshot), self.limits, self._read_record, self.now_ms)
        self.wait(0)

    def records(self, kind):
        self._sync()
        records = (record for block in self.blocks for record in Records.FromString(block.records).records)
        return [getattr(record, kind) for record in records if record.HasField(kind)]

    def _sync(self):
        if block := self.ledger.take_block():
            self.blocks.append(block)

    def _read_record(self, sequence):
        block = self.blocks[bisect_left(self.blocks, sequence, key=lambda block: block.last)]
        return record_in(block.records, sequence - block.first)
