"""The I/O around a sidecar's end of the link: a loop each for Sync, Watch and Forward."""

import asyncio
import contextlib
import logging
import time

import grpc

from quotad.clock import keep_time_by, now_ms
from quotad.daemon.settings import StartError
from quotad.daemon.upstream import Upstream
from quotad.link.v1.link_pb2 import WatchRequest
from quotad.sidecar.contacts import WATCH_MS
from quotad.sidecar.forwarding import TIMEOUT_MS, Parcel
from quotad.sidecar.node import Sidecar
from quotad.store.group_commit import GroupCommit

log = logging.getLogger(__name__)

POLL_S = 0.02
RETRY_S = 0.25
SYNC_TIMEOUT_S = 3
FORWARD_TIMEOUT_S = TIMEOUT_MS / 1000
WATCH_TIMEOUT_S = WATCH_MS / 1000 + 3
FORWARDS_IN_FLIGHT = 32
# Where there is no CLOCK_BOOTTIME, as on macOS, the monotonic clock counts suspension.
STEADY_CLOCK = getattr(time, "CLOCK_BOOTTIME", time.CLOCK_MONOTONIC)
CLOCK_STEP_MS = 1000


def follow_wall_clock() -> None:
    keep_time_by(STEADY_CLOCK, time.time_ns() // 1_000_000)


class Link:
    def __init__(self, sidecar: Sidecar, upstream: Upstream, commits: GroupCommit) -> None:
        self._sidecar = sidecar
        self._upstream = upstream
        self._commits = commits
        self._sync_wanted = asyncio.Event()
        self._forward_wanted = asyncio.Event()
        self._problem: str | None = None
        self.has_left = False
        sidecar.on_work = self._wake

    async def run(self) -> None:
        """Until it is cancelled, or raises: StartError if the authority will never accept this node, or Diverged."""
        try:
            async with asyncio.TaskGroup() as tasks:
                tasks.create_task(self._keep_watching())
                tasks.create_task(self._keep_forwarding(tasks))
                await self._keep_syncing()
        except ExceptionGroup as errors:
            raise errors.exceptions[0] from None
        finally:
            await self._upstream.close()

    def _wake(self) -> None:
        (self._forward_wanted if len(self._sidecar.outbox) else self._sync_wanted).set()

    async def _keep_syncing(self) -> None:
        while True:
            if abs(time.time_ns() // 1_000_000 - now_ms()) > CLOCK_STEP_MS:
                log.warning("the system clock was set, so the leases are handed back")
                self._sidecar.clock_was_set()
                follow_wall_clock()
            self._sync_wanted.clear()
            if self.has_left or not self._sidecar.is_sync_due(now_ms()):
                with contextlib.suppress(TimeoutError):
                    await asyncio.wait_for(self._sync_wanted.wait(), POLL_S)
            elif not await self._sync():
                await asyncio.sleep(RETRY_S)

    async def _sync(self) -> bool:
        request = self._sidecar.next_sync(now_ms(), self._commits.sync)
        try:
            response = await self._upstream.call("Sync", request, SYNC_TIMEOUT_S)
        except grpc.aio.AioRpcError as error:
            self._sidecar.sync_failed()
            self._note_failure(error)
            return False
        self._sidecar.synced(response, now_ms())
        self.has_left = request.leaving and self._sidecar.has_reported_all
        if self._problem != "":
            self._problem = ""
            log.info("in touch with the authority at %s", self._upstream.address)
        return True

    def _note_failure(self, error: grpc.aio.AioRpcError) -> None:
        if error.code() == grpc.StatusCode.FAILED_PRECONDITION:
            raise StartError(f"the authority at {self._upstream.address} refuses this node: {error.details()}")
        problem = f"{error.code().name}: {error.details()}"
        if not self._problem or (error.trailing_metadata() and problem != self._problem):
            log.warning("cut off from the authority at %s: %s", self._upstream.address, problem)
            self._problem = problem
        self._upstream.move_on()
        with contextlib.suppress(StartError):  # A file that is being replaced leaves the last one in use.
            self._upstream.read_files()

    async def _keep_watching(self) -> None:
        """A Watch is dropped when a Sync fails, since its connection may be silently dead."""
        request = WatchRequest(node=self._sidecar.ledger.state.node)
        while True:
            while self._problem != "":
                await asyncio.sleep(POLL_S)
            watching = asyncio.create_task(self._upstream.call("Watch", request, WATCH_TIMEOUT_S))
            try:
                while self._problem == "" and not watching.done():
                    await asyncio.wait([watching], timeout=RETRY_S)
                if watching.done():
                    watching.result()
                    self._sidecar.hurry()
                    self._sync_wanted.set()
            except grpc.aio.AioRpcError:
                self._sidecar.hurry()  # Its Sync finds out whether the authority has gone.
                await asyncio.sleep(RETRY_S)
            finally:
                watching.cancel()

    async def _keep_forwarding(self, tasks: asyncio.TaskGroup) -> None:
        slots = asyncio.Semaphore(FORWARDS_IN_FLIGHT)
        while True:
            await self._forward_wanted.wait()
            self._forward_wanted.clear()
            while len(self._sidecar.outbox):
                await slots.acquire()
                sending = tasks.create_task(self._forward(self._sidecar.outbox.take(now_ms())))
                sending.add_done_callback(lambda _: slots.release())

    async def _forward(self, parcel: Parcel) -> None:
        await self._commits.synced()  # The node must not forget which request ids it has forwarded.
        response = None
        if not self._sidecar.gate.cut_off:
            with contextlib.suppress(grpc.aio.AioRpcError):
                response = await self._upstream.call("Forward", parcel.request, FORWARD_TIMEOUT_S)
        self._sidecar.outbox.deliver(parcel, response, now_ms())
