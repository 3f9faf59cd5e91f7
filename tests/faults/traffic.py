"""Gateways that remember what they sent and what they were told, and hold a restarted daemon to it."""

import contextlib
import itertools
import random
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import grpc

from quotad.audit.audit import audit_directory
from quotad.store.directory import DataDirectory
from quotad.v1.quota_pb2 import BatchRequest, Operation, Result

ACCOUNTS = ("ann", "bob", "cy")
OPENING_QUOTA = 10**15
BATCH_SIZES = (1, 1, 1, 40)  # A gateway for each. 1 is unary calls.
MAX_CYCLES = 20_000
WAIT_S = 60


def wait_for(condition):
    deadline = time.monotonic() + WAIT_S
    while not condition():
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.002)


@dataclass
class Call:
    account: str
    operation: Operation
    answer: Result | None = None
    settling: bool = False  # For a Reserve: its Commit or Release has been sent.


class Traffic:
    def __init__(self, daemon, seed=0):
        self.random = random.Random(seed)
        self.calls = []
        self.answered = 0
        self._ids = itertools.count()
        self._balances = {daemon.create(account, OPENING_QUOTA): OPENING_QUOTA for account in ACCOUNTS}
        self._held = dict.fromkeys(ACCOUNTS, 0)

    @contextlib.contextmanager
    def flowing(self, daemon):
        """Until the block ends, or a call fails."""
        self._stopping = False
        with ThreadPoolExecutor(len(BATCH_SIZES)) as pool:
            gateways = [pool.submit(self._gateway, daemon, size) for size in BATCH_SIZES]
            try:
                yield
            finally:
                self._stopping = True
        for gateway in gateways:
            gateway.result()

    def wait_for_answers(self, count):
        goal = self.answered + count
        wait_for(lambda: self.answered >= goal)

    def check(self, daemon):
        """Sends everything again. What was answered gets the same answer, and each charge has counted once."""
        calls, self.calls = [call for call in self.calls if not call.settling], []
        for start in range(0, len(calls), 1000):
            some = calls[start : start + 1000]
            results = daemon.quota.Batch(BatchRequest(operations=[call.operation for call in some])).results
            for call, result in zip(some, results, strict=True):
                assert not result.HasField("status"), f"an answered operation was lost: {result}"
                assert call.answer in (None, result), "an answered operation was lost"
                self._balances[call.account] -= result.commit.charged_quota + result.charge.charged_quota
                self._held[call.account] += result.reserve.held_quota
        for account in ACCOUNTS:
            found = daemon.balance(account)
            assert (found.balance_quota, found.held_quota) == (self._balances[account], self._held[account])
        report = audit_directory(DataDirectory(daemon.data))
        assert (report.faults, report.totals["balance"]) == ([], sum(self._balances.values()))

    def _gateway(self, daemon, size):
        try:
            for _ in range(MAX_CYCLES):
                if self._stopping:
                    return
                opened = self._send(daemon, [self._opening() for _ in range(size)])
                holds = [call for call in opened if call.answer.HasField("reserve") and self.random.random() < 0.95]
                self._send(daemon, [self._settlement(call) for call in holds])
        except grpc.RpcError as error:
            if error.code() not in (grpc.StatusCode.UNAVAILABLE, grpc.StatusCode.CANCELLED):
                raise

    def _send(self, daemon, calls):
        self.calls += calls
        if len(calls) == 1:
            verb = calls[0].operation.WhichOneof("request")
            response = getattr(daemon.quota, verb.title())(getattr(calls[0].operation, verb), timeout=WAIT_S)
            results = [Result(**{verb: response})]
        else:
            results = daemon.quota.Batch(BatchRequest(operations=[c.operation for c in calls]), timeout=WAIT_S).results
        for call, result in zip(calls, results, strict=True):
            assert not result.HasField("status"), result
            call.answer = result
        self.answered += len(calls)
        return calls

    def _opening(self):
        account = self.random.choice(ACCOUNTS)
        request = {"request_id": f"request-{next(self._ids)}", "account": account, "model": "gpt-4o"}
        if self.random.random() < 0.3:
            return Call(account, Operation(charge={**request, "usage": self._usage()}))
        return Call(account, Operation(reserve={**request, "estimate": self._usage(), "ttl": {"seconds": 86_400}}))

    def _settlement(self, reserve):
        reserve.settling = True
        request = {"reservation_id": reserve.answer.reserve.reservation_id}
        if self.random.random() < 0.2:
            return Call(reserve.account, Operation(release=request))
        return Call(reserve.account, Operation(commit={**request, "usage": self._usage()}))

    def _usage(self):
        return {"input_tokens": self.random.randint(1, 4000), "output_tokens": self.random.randint(1, 500)}
