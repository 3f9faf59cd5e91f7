"""Gets calls to a daemon on one event loop. The Merger makes each attempt, and this decides what follows a failure.

Every request is safe to repeat. A caller waits until its deadline, but a call that settles money goes on after that.
"""

import asyncio
import contextlib
import itertools
import time
from asyncio import Future, get_running_loop
from collections.abc import Awaitable
from time import monotonic
from typing import Any

from quotad.client.batches import operation_of
from quotad.client.courier import Courier
from quotad.client.endpoints import READS, Endpoints
from quotad.client.errors import QuotadError, Unavailable, Undelivered
from quotad.client.merger import BATCH_OPERATIONS, Call, Merger
from quotad.client.parcels import Parcel, log
from quotad.client.spool import Spool
from quotad.client.tasks import Tasks
from quotad.v1.quota_pb2 import Operation, ReleaseRequest

CHARGES = ("commit", "charge")
RELEASE_PATIENCE_S = 600
CLOSED = "the client is closed"


class Sender:
    def __init__(self, endpoints: Endpoints, spool: Spool) -> None:
        self.tasks = Tasks()
        self._retries = Tasks()  # close() waits for these.
        self._loop = get_running_loop()
        self._endpoints, self._spool = endpoints, spool
        self._merger = Merger(endpoints, self.tasks, self._recover, self.free)
        self.courier = Courier(endpoints, spool, self._merger)
        self._closed = False
        self._undelivered: list[Operation] = []
        self.tasks.spawn(self._abandon_if_cancelled())

    def call(self, verb: str, request: bytes, reserve: bytes = b"") -> Awaitable[Any]:
        """The response, or None for a settlement that is still being retried at the deadline."""
        merger = self._merger
        if 0 < len(merger.gathering) < BATCH_OPERATIONS and verb not in READS:
            answer: Future[Any] = Future(loop=self._loop)
            merger.gathering.append((verb, request, answer, reserve))
            return answer
        self._check_usable()
        if not merger.busy_lanes:
            return self._call_alone(verb, request, reserve)
        answer = Future()
        merger.submit((verb, request, answer, reserve))
        return answer

    def take_over(
        self, verb: str, request: bytes, reserve: bytes, failure: QuotadError, started: float
    ) -> "Future[Any]":
        """Carries on with a call whose first attempt was made elsewhere, and failed."""
        answer = self._loop.create_future()
        self._recover((verb, request, answer, reserve), failure, started)
        return answer

    def resend(self, operation: Operation, reserve: bytes) -> "Future[Any]":
        self._check_usable()
        answer = self._loop.create_future()
        self._carry(self.courier.pack(operation, reserve), answer, None, monotonic())
        return answer

    def free(self, reservation_id: str) -> None:
        """For a hold whose caller has gone."""
        self.send_unheeded("release", ReleaseRequest(reservation_id=reservation_id).SerializeToString())

    def send_unheeded(self, verb: str, request: bytes, reserve: bytes = b"") -> None:
        """For a caller who has gone. It books the charge, or finds the hold so that it can be freed."""
        answer = self._loop.create_future()
        answer.cancel()
        if self._closed:
            self._recover((verb, request, answer, reserve), Unavailable(CLOSED), monotonic())
        else:
            self._merger.submit((verb, request, answer, reserve))

    async def close(self) -> None:
        deadline = monotonic() + self._endpoints.timeout_s
        while monotonic() < deadline and (
            self._retries.running or self.courier.is_sweeping or not self._merger.is_idle
        ):
            await asyncio.sleep(0.005)
        self._abandon()
        await asyncio.gather(self.tasks.cancel(), self._retries.cancel())
        await self._merger.close()
        self.courier.close()
        if operations := self._undelivered:
            self._undelivered = []
            error = Undelivered(f"{len(operations)} charges were not confirmed: see the log, and {self._spool.pending}")
            error.operations = operations
            raise error

    def _check_usable(self) -> None:
        if self._closed:
            raise RuntimeError(CLOSED)
        if self._loop is not get_running_loop():
            raise RuntimeError("an AsyncClient belongs to the event loop that first used it")

    async def _call_alone(self, verb: str, request: bytes, reserve: bytes) -> Any:
        merger, started = self._merger, monotonic()
        merger.busy_lanes += 1
        try:
            return await merger.send(verb, request, self._endpoints.attempt_s)
        except QuotadError as error:
            failure = error
        except asyncio.CancelledError:
            self.send_unheeded(verb, request, reserve)
            raise
        finally:
            merger.busy_lanes -= 1
            merger.open_lane()
        return await self.take_over(verb, request, reserve, failure, started)

    def _recover(self, call: Call, failure: QuotadError, started: float) -> None:
        verb, request, answer, reserve = call
        if verb in CHARGES:
            operation = operation_of(verb, request)
            operation.first_attempt_time.FromMilliseconds(int(1000 * (time.time() - (monotonic() - started))))
            self._carry(self.courier.pack(operation, reserve or b""), answer, failure, started)
        elif isinstance(failure, Unavailable) and not self._closed:
            self._follow(self._retries.spawn(self._retry(call, failure, started)), answer, started, verb)
        elif not answer.done():
            answer.set_exception(failure)

    def _carry(self, parcel: Parcel, answer: "Future[Any]", failure: QuotadError | None, started: float) -> None:
        if not self._closed:
            self._follow(self._retries.spawn(self.courier.deliver(parcel, failure)), answer, started, parcel)
            return
        self._abandon()
        if not answer.done():
            answer.set_exception(Unavailable(CLOSED))

    async def _retry(self, call: Call, failure: QuotadError, started: float) -> Any:
        verb, request, answer, _ = call
        for failures in itertools.count(1):
            await asyncio.sleep(self._endpoints.pause_s(failure, failures, len(self._retries.running)))
            if answer.done() and not (verb == "release" and monotonic() < started + RELEASE_PATIENCE_S):
                break
            try:
                response = await self._merger.attempt(verb, request)
            except Unavailable as error:
                failure = error
                continue
            if verb == "reserve" and answer.done():
                self.free(response.reservation_id)
            elif not answer.done():
                answer.set_result(response)  # Now, so that its caller cannot leave in between.
            return response

    def _follow(self, work: "asyncio.Task[Any]", answer: "Future[Any]", started: float, what: str | Parcel) -> None:
        """Gives the caller the outcome of `work`, or stops it waiting at its deadline."""

        def finish(_: object) -> None:
            timer.cancel()
            error = Unavailable(CLOSED) if work.cancelled() else work.exception()
            if not answer.done():
                answer.set_exception(error) if error else answer.set_result(work.result())

        left_s = started + self._endpoints.timeout_s - monotonic()
        timer = self._loop.call_later(left_s, lambda: self.tasks.spawn(self._stop_waiting(answer, what)))
        work.add_done_callback(finish)

    async def _stop_waiting(self, answer: "Future[Any]", what: str | Parcel) -> None:
        if isinstance(what, Parcel):
            await self.courier.save(what)
            what = what.verb
        if answer.done():
            return
        endpoints, last = self._endpoints, self._endpoints.last_failure
        why = f"no answer from {', '.join(endpoints.addresses)} in {endpoints.timeout_s:g} s"
        if what in (*CHARGES, "release"):
            log.warning("%s: the %s will be retried in the background", why, what)
            answer.set_result(None)
        else:
            answer.set_exception(Unavailable(f"{why}: {last}", last.reason))

    async def _abandon_if_cancelled(self) -> None:
        """A loop that ends without close() cancels its tasks, and that is the last chance to keep what is owed."""
        with contextlib.suppress(asyncio.CancelledError):
            await self._loop.create_future()
        self._abandon()

    def _abandon(self) -> None:
        self._closed = True
        self._merger.fail_all(Unavailable(CLOSED))
        for name in list(self.courier.parcels):
            parcel = self.courier.parcels.pop(name)
            parcel.save()
            parcel.report(f"{CLOSED}: {self._endpoints.last_failure}")
            self._undelivered.append(parcel.entry.operation)
