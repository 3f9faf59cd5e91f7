"""Gets calls to a daemon: merging, retries and failover, on one event loop.

A call that finds nothing else under way goes at once, as a unary call from its caller's task. Others wait in a queue
that leaves as one Batch whenever a lane is free. Every request is safe to repeat, so a failed attempt just puts its
calls back. A caller waits until its deadline, but a call that settles money stays in the queue after that.
"""

import asyncio
import contextlib
import logging
import random
from asyncio import Future, get_running_loop
from collections import deque
from collections.abc import Awaitable, Coroutine, Sequence
from operator import attrgetter
from time import monotonic
from typing import Any

import grpc
from google.protobuf.json_format import MessageToJson

from quotad.client.batches import batch_of, operation_of
from quotad.client.endpoints import Endpoints, methods_of
from quotad.client.errors import QuotadError, Unavailable, Undelivered, from_rpc_error, from_status
from quotad.v1.quota_pb2 import Operation, ReleaseRequest, Result

log = logging.getLogger("quotad.client")

LANES = 2  # One batch is built while the daemon syncs the other.
SPLIT_FROM = 64
TURNS_TO_SEND = 3  # Of the event loop: the callers run, a lane builds the batch, and grpcio sends it.
BATCH_OPERATIONS = 1024
BATCH_BYTES = 1 << 20
FIRST_BACKOFF_S = 0.01
LONGEST_BACKOFF_S = 0.2
READS = ("quote", "get_balance")  # A Batch cannot carry these.
CHARGES = ("commit", "charge")
# How long a call is retried with nobody waiting. A Charge stops within the hour for which its id is remembered,
# since after that a repeat could charge twice.
PERSISTENCE_S = {"commit": 24 * 3600, "charge": 50 * 60, "release": 10 * 60}
_verb_and_request = attrgetter("verb", "request")


class Call:
    __slots__ = ("answer", "failures", "request", "started", "verb")

    def __init__(self, verb: str, request: bytes, started: float, answer: "Future[Any]") -> None:
        self.verb = verb
        self.request = request
        self.started = started
        self.answer = answer
        self.failures = 0


class Sender:
    def __init__(self, endpoints: Endpoints) -> None:
        self.loop = get_running_loop()
        self._endpoints = endpoints
        self._channels = endpoints.open_channels(grpc.aio)
        self._methods = [methods_of(channel) for channel in self._channels]
        self._queue: list[Call] = []
        self._unfinished: set[Call] = set()
        self._by_deadline: deque[Call] = deque()
        self._deadline_timer: asyncio.TimerHandle | None = None
        self._busy_lanes = 0
        self._tasks: set[asyncio.Task[None]] = set()
        self._last_failure = Unavailable("it did not reply")
        self._closed = False
        self.spawn(self._report_if_abandoned())

    def call(self, verb: str, request: bytes) -> Awaitable[Any]:
        """The response, or None for a settlement that is still being retried at the deadline."""
        if self._closed:
            raise RuntimeError("the client is closed")
        if self.loop is not get_running_loop():
            raise RuntimeError("an AsyncClient belongs to the event loop that first used it")
        queue = self._queue
        if not (queue or self._busy_lanes):
            return self._call_alone(verb, request)
        call = Call(verb, request, monotonic(), Future())
        self._unfinished.add(call)
        self._by_deadline.append(call)
        if self._deadline_timer is None:
            self._watch_deadlines()
        if queue and verb not in READS:
            queue.append(call)
        else:
            self._requeue([call])
        return call.answer

    async def _call_alone(self, verb: str, request: bytes) -> Any:
        endpoints, started = self._endpoints, monotonic()
        index = endpoints.current
        self._busy_lanes += 1
        try:
            return await self._methods[index][verb](request, timeout=endpoints.attempt_s, metadata=endpoints.headers)
        except grpc.RpcError as error:
            failure = from_rpc_error(error)
        except asyncio.CancelledError:
            # It may have run. Sending it again books the charge, or finds the hold so that it can be freed.
            call = self._adopt(verb, request, started)
            call.answer.cancel()
            if self._closed:
                self._give_up(call, Unavailable("the client is closed"))
            else:
                self._requeue([call])
            raise
        finally:
            self._busy_lanes -= 1
            self._open_lane()
        return await self.take_over(verb, request, started, index, failure)

    async def take_over(self, verb: str, request: bytes, started: float, index: int, failure: QuotadError) -> Any:
        """Carries on with a call whose first attempt, at address `index`, was made elsewhere and failed."""
        call = self._adopt(verb, request, started)
        timer = self.loop.call_later(started + self._endpoints.timeout_s - monotonic(), self._stop_waiting, call)
        try:
            self._fail([(call, failure)], index)
            return await call.answer
        finally:
            timer.cancel()

    def spawn(self, work: Coroutine[Any, Any, None]) -> None:
        task = self.loop.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)

    async def close(self) -> None:
        deadline = monotonic() + self._endpoints.timeout_s
        while (self._unfinished or self._busy_lanes) and monotonic() < deadline:
            await asyncio.sleep(0.005)
        lost = self._abandon()
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)
        await asyncio.gather(*(channel.close() for channel in self._channels))
        if lost:
            error = Undelivered(f"{len(lost)} charges were not confirmed: {self._last_failure}")
            error.operations = lost
            raise error

    def _adopt(self, verb: str, request: bytes, started: float) -> Call:
        call = Call(verb, request, started, self.loop.create_future())
        self._unfinished.add(call)
        return call

    def _requeue(self, calls: list[Call]) -> None:
        if self._closed:
            return
        for call in calls:
            if call.verb in READS:
                self.spawn(self._attempt([call]))
            else:
                self._queue.append(call)
        self._open_lane()

    def _open_lane(self) -> None:
        if self._queue and self._busy_lanes < LANES and not self._closed:
            self._busy_lanes += 1
            self.spawn(self._run_lane())

    async def _run_lane(self) -> None:
        try:
            calls = self._queue[:BATCH_OPERATIONS]
            del self._queue[:BATCH_OPERATIONS]
            self._open_lane()
            if calls:
                await self._attempt(calls)
        finally:
            self._busy_lanes -= 1
        self._open_lane()
        waiting = self._by_deadline
        while waiting and waiting[0].answer.done():
            waiting.popleft()

    async def _attempt(self, calls: list[Call]) -> None:
        verb, request = calls[0].verb, calls[0].request
        if len(calls) > 1:
            verb, request = "batch", batch_of(map(_verb_and_request, calls))
            if len(request) > BATCH_BYTES:
                await self._attempt(calls[: len(calls) // 2])
                return await self._attempt(calls[len(calls) // 2 :])
        endpoints = self._endpoints
        index = endpoints.current
        try:
            reply = await self._methods[index][verb](request, timeout=endpoints.attempt_s, metadata=endpoints.headers)
        except grpc.RpcError as error:
            return self._fail([(call, from_rpc_error(error)) for call in calls], index)
        if verb != "batch":
            return self._answer(calls[0], reply)
        results = reply.results[:]
        if len(calls) >= SPLIT_FROM and 3 * len(calls) > 2 * len(self._unfinished):
            # Callers that move in step would leave this process idle for every sync. So half get a head start,
            # and their next batch is on its way while the other half run.
            half = len(calls) // 2
            self._hand_out(calls[:half], results[:half], index)
            calls, results = calls[half:], results[half:]
            for _ in range(TURNS_TO_SEND):
                await asyncio.sleep(0)
        self._hand_out(calls, results, index)

    def _hand_out(self, calls: list[Call], results: Sequence[Result], index: int) -> None:
        failures = []
        has_field: Any = Result.HasField  # Looking it up on each message is slow.
        for call, result in zip(calls, results, strict=True):
            if has_field(result, call.verb):
                self._answer(call, getattr(result, call.verb))
            else:
                failures.append((call, from_status(result.status)))
        self._fail(failures, index)

    def _answer(self, call: Call, response: Any) -> None:
        self._unfinished.discard(call)
        if not call.answer.done():
            call.answer.set_result(response)
        elif call.verb == "reserve":
            self.free(response.reservation_id)

    def _fail(self, failures: list[tuple[Call, QuotadError]], index: int) -> None:
        again = []
        for call, error in failures:
            if isinstance(error, Unavailable):
                self._last_failure = error
                if not self._closed and (not call.answer.done() or _persists(call)):
                    again.append(call)
                    continue
            self._give_up(call, error)
        if again:
            self._retry(again, index)

    def free(self, reservation_id: str) -> None:
        """For a hold whose caller has gone."""
        call = self._adopt("release", ReleaseRequest(reservation_id=reservation_id).SerializeToString(), monotonic())
        call.answer.cancel()
        self._requeue([call])

    def _retry(self, calls: list[Call], index: int) -> None:
        """At once while there is an address to try, and after a pause each time round them all."""
        for call in calls:
            call.failures += 1
        rounds, position = divmod(min(call.failures for call in calls), len(self._methods))
        delay_s = 0.0 if position else min(FIRST_BACKOFF_S * 2 ** min(rounds - 1, 8), LONGEST_BACKOFF_S)
        if self._last_failure.reason == "OVERLOADED":  # It is the active daemon, so the others cannot help.
            delay_s = self._last_failure.retry_after_s or LONGEST_BACKOFF_S
        else:
            self._endpoints.leave(index)
        self.loop.call_later(delay_s * random.uniform(1, 1.5), self._resume, calls)

    def _resume(self, calls: list[Call]) -> None:
        """A Reserve that was given up on during the pause is not sent again."""
        self._unfinished.difference_update(
            call for call in calls if call.answer.done() and call.verb not in PERSISTENCE_S
        )
        self._requeue([call for call in calls if call in self._unfinished])

    def _give_up(self, call: Call, error: QuotadError) -> None:
        self._unfinished.discard(call)
        if call.verb in CHARGES:
            operation = MessageToJson(operation_of(call.verb, call.request), indent=None)
            log.error("a %s was not booked (%r): %s", call.verb, str(error), operation)
        if not call.answer.done():
            call.answer.set_exception(error)

    def _watch_deadlines(self) -> None:
        """Every call has the same timeout, so one timer on the oldest serves them all."""
        self._deadline_timer = None
        while self._by_deadline:
            left_s = self._by_deadline[0].started + self._endpoints.timeout_s - monotonic()
            if left_s > 0:
                self._deadline_timer = self.loop.call_later(left_s, self._watch_deadlines)
                return
            self._stop_waiting(self._by_deadline.popleft())

    def _stop_waiting(self, call: Call) -> None:
        if call.answer.done():
            return
        why = f"no answer from {', '.join(self._endpoints.addresses)} in {self._endpoints.timeout_s:g} s"
        if call.verb in PERSISTENCE_S:
            log.warning("%s: the %s will be retried in the background", why, call.verb)
            call.answer.set_result(None)
        else:
            call.answer.set_exception(Unavailable(f"{why}: {self._last_failure}", self._last_failure.reason))

    async def _report_if_abandoned(self) -> None:
        """A loop that ends without close() cancels its tasks, and that is the last chance to say what is lost."""
        with contextlib.suppress(asyncio.CancelledError):
            await self.loop.create_future()
        self._abandon()

    def _abandon(self) -> list[Operation]:
        self._closed = True
        calls = sorted(self._unfinished, key=lambda call: call.started)
        for call in calls:
            self._give_up(call, Unavailable("the client is closed"))
        return [operation_of(call.verb, call.request) for call in calls if call.verb in CHARGES]


def _persists(call: Call) -> bool:
    return monotonic() - call.started < PERSISTENCE_S.get(call.verb, 0)
