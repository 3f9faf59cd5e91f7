"""One attempt at each call, with calls that overlap merged into a Batch.

A call that finds nothing else under way goes at once. The others gather in a batch, which leaves when a lane is free.
"""

import asyncio
from asyncio import Future
from collections import deque
from collections.abc import Callable, Sequence
from time import monotonic
from typing import Any, TypeAlias

import grpc

from quotad.client.batches import batch_of
from quotad.client.endpoints import READS, Endpoints, methods_of
from quotad.client.errors import QuotadError, from_rpc_error, from_status
from quotad.client.tasks import Tasks
from quotad.v1.quota_pb2 import Result

LANES = 2  # One batch is built while the daemon syncs the other.
SPLIT_FROM = 64
TURNS_TO_SEND = 3  # Of the event loop: the callers run, a lane builds the batch, and grpcio sends it.
BATCH_OPERATIONS = 1024
BATCH_BYTES = 1 << 20

# The verb, the serialised request, its answer, and for a Commit its serialised Reserve. The last is None for a retry,
# whose failure goes to its answer.
Call: TypeAlias = tuple[str, bytes, "Future[Any]", bytes | None]


class Batch:
    def __init__(self, calls: list[Call]) -> None:
        self.calls = calls
        self.started = monotonic()


class Merger:
    def __init__(
        self,
        endpoints: Endpoints,
        tasks: Tasks,
        on_failure: Callable[[Call, QuotadError, float], None],
        on_unclaimed: Callable[[str], None],
    ) -> None:
        """`on_failure` also gets the time at which the call began. `on_unclaimed` gets a hold whose caller has gone."""
        self.gathering: list[Call] = []  # The calls of the last batch in the queue.
        self.busy_lanes = 0
        self._endpoints = endpoints
        self._tasks = tasks
        self._on_failure, self._on_unclaimed = on_failure, on_unclaimed
        self._channels = endpoints.open_channels(grpc.aio)
        self._methods = [methods_of(channel) for channel in self._channels]
        self._queue: deque[Batch] = deque()
        self._unanswered: set[Batch] = set()

    @property
    def is_idle(self) -> bool:
        return not (self._unanswered or self.busy_lanes)

    def submit(self, call: Call) -> None:
        if 0 < len(self.gathering) < BATCH_OPERATIONS and call[0] not in READS:
            self.gathering.append(call)
            return
        batch = Batch([call])
        self._unanswered.add(batch)
        if call[0] in READS:
            self._tasks.spawn(self._run(batch))
        else:
            self.gathering = batch.calls
            self._queue.append(batch)
            self.open_lane()

    def attempt(self, verb: str, request: bytes) -> "Future[Any]":
        answer: Future[Any] = Future()
        self.submit((verb, request, answer, None))
        return answer

    async def send(self, verb: str, request: bytes, timeout_s: float) -> Any:
        """One RPC, from the caller's own task."""
        endpoints = self._endpoints
        index = endpoints.current
        try:
            return await self._methods[index][verb](request, timeout=timeout_s, metadata=endpoints.headers)
        except grpc.RpcError as error:
            raise endpoints.note(from_rpc_error(error), index) from None

    def open_lane(self) -> None:
        if self._queue and self.busy_lanes < LANES:
            self.busy_lanes += 1
            self._tasks.spawn(self._run_lane())

    def fail_all(self, error: QuotadError) -> None:
        batches = sorted(self._unanswered, key=lambda batch: batch.started)
        self._queue.clear()
        self._unanswered.clear()
        self.gathering = []
        for batch in batches:
            for call in batch.calls:
                self._fail(call, error, batch.started)

    async def close(self) -> None:
        await asyncio.gather(*(channel.close() for channel in self._channels))

    async def _run_lane(self) -> None:
        try:
            if self._queue:
                batch = self._queue.popleft()
                if not self._queue:
                    self.gathering = []
                self.open_lane()
                await self._run(batch)
        finally:
            self.busy_lanes -= 1
        self.open_lane()

    async def _run(self, batch: Batch) -> None:
        while batch.calls:
            count, verb, request = len(batch.calls), "batch", b""
            while count > 1 and len(request := batch_of(batch.calls[:count])) > BATCH_BYTES:
                count //= 2
            if count == 1:
                verb, request = batch.calls[0][:2]
            endpoints = self._endpoints
            index, left_s = endpoints.current, batch.started + endpoints.timeout_s - monotonic()
            try:
                reply = await self.send(verb, request, min(endpoints.attempt_s, left_s))
            except QuotadError as error:
                for call in _take(batch, count):
                    self._fail(call, error, batch.started)
                continue
            if count == 1:
                self._answer(_take(batch, 1)[0], reply)
                continue
            results = reply.results[:]
            if count >= SPLIT_FROM and 3 * count > 2 * sum(len(other.calls) for other in self._unanswered):
                # Callers that move in step would leave this process idle for every sync. So half get a head start,
                # and their next batch is on its way while the other half run.
                self._hand_out(batch, results[: count // 2], index)
                results = results[count // 2 :]
                for _ in range(TURNS_TO_SEND):
                    await asyncio.sleep(0)
            self._hand_out(batch, results, index)
        self._unanswered.discard(batch)

    def _hand_out(self, batch: Batch, results: Sequence[Result], index: int) -> None:
        has_field: Any = Result.HasField  # Looking it up on each message is slow.
        for call, result in zip(_take(batch, len(results)), results, strict=True):
            verb = call[0]
            if not has_field(result, verb):
                self._fail(call, self._endpoints.note(from_status(result.status), index), batch.started)
            elif call[2].done():
                self._answer(call, getattr(result, verb))
            else:
                call[2].set_result(getattr(result, verb))

    def _answer(self, call: Call, response: Any) -> None:
        verb, _, answer, _ = call
        if not answer.done():
            answer.set_result(response)
        elif verb == "reserve":
            self._on_unclaimed(response.reservation_id)

    def _fail(self, call: Call, error: QuotadError, started: float) -> None:
        _, _, answer, reserve = call
        if reserve is not None:
            self._on_failure(call, error, started)
        elif not answer.done():
            answer.set_exception(error)


def _take(batch: Batch, count: int) -> list[Call]:
    taken = batch.calls[:count]
    del batch.calls[:count]
    return taken
