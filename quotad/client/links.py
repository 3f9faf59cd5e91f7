"""The two ways to reach a Sender: from its own event loop, or from any thread."""

import asyncio
import atexit
import contextlib
import os
import threading
from collections.abc import Awaitable, Callable, Coroutine
from time import monotonic
from typing import Any, Protocol, TypeVar

import grpc

from quotad.client.endpoints import Endpoints, methods_of
from quotad.client.errors import Undelivered, from_rpc_error
from quotad.client.sender import Sender
from quotad.client.spool import Spool
from quotad.v1.quota_pb2 import Operation

T = TypeVar("T")
RENEWAL_CHECK_S = 0.25


class Renewable(Protocol):
    _renew_at: float

    async def _renew(self, sender: Sender) -> None: ...


class Link:
    """For asyncio. It binds to the loop that makes the first call."""

    def __init__(self, endpoints: Endpoints, spool: Spool) -> None:
        self.spool = spool
        self.kept_alive: set[Renewable] = set()
        self._endpoints = endpoints
        self._sender: Sender | None = None

    def call(self, verb: str, request: bytes, reserve: bytes = b"") -> Awaitable[Any]:
        """A Commit comes with its Reserve."""
        sender = self._start_sender()
        self.call = sender.call  # type: ignore[method-assign]  # Later calls save a step.
        return sender.call(verb, request, reserve)

    def resend(self, operation: Operation, reserve: bytes = b"") -> Awaitable[Any]:
        return self._start_sender().resend(operation, reserve)

    def free_unclaimed(self, reserve: Awaitable[Any]) -> None:
        """For a task that was cancelled between its Reserve's answer and its own next step."""
        if self._sender and isinstance(reserve, asyncio.Future) and not reserve.cancelled() and not reserve.exception():
            self._sender.free(reserve.result().reservation_id)

    async def close(self) -> None:
        if self._sender:
            await self._sender.close()

    def _start_sender(self) -> Sender:
        if not self._sender:
            self._sender = Sender(self._endpoints, self.spool)
            self._sender.tasks.spawn(self._renew_holds(self._sender))
            self._sender.tasks.spawn(self._sender.courier.sweep_for_ever())
        return self._sender

    async def _renew_holds(self, sender: Sender) -> None:
        while True:
            await asyncio.sleep(RENEWAL_CHECK_S)
            now = monotonic()
            for hold in self.kept_alive.copy():
                if hold._renew_at <= now:
                    sender.tasks.spawn(hold._renew(sender))


class BlockingLink(Link):
    """For threads. Its coroutines block and never suspend, so `finish` runs them without a loop.

    A lone call is made from its own thread. The rest, and all retries, go to a Sender on a background thread.
    """

    def __init__(self, endpoints: Endpoints, spool: Spool) -> None:
        super().__init__(endpoints, spool)
        self._starting = threading.Lock()
        self._alone = threading.Lock()
        self._process_id = 0
        self._closed = False

    async def call(self, verb: str, request: bytes, reserve: bytes = b"") -> Any:
        sender = self._started_sender()
        if not self._alone.acquire(blocking=False):
            return self._wait_for(_awaited(sender.call, verb, request, reserve))
        endpoints, started = self._endpoints, monotonic()
        index = endpoints.current
        try:
            return self._methods[index][verb](request, timeout=endpoints.attempt_s, metadata=endpoints.headers)
        except grpc.RpcError as error:
            failure = endpoints.note(from_rpc_error(error), index)
        except KeyboardInterrupt:
            self._loop.call_soon_threadsafe(sender.send_unheeded, verb, request, reserve)
            raise
        finally:
            self._alone.release()
        return self._wait_for(_awaited(sender.take_over, verb, request, reserve, failure, started))

    async def resend(self, operation: Operation, reserve: bytes = b"") -> Any:
        return self._wait_for(_awaited(self._started_sender().resend, operation, reserve))

    async def close(self) -> None:
        with self._starting:
            running, self._closed = self._process_id == os.getpid() and not self._closed, True
        if not running:
            return
        atexit.unregister(self._close_at_exit)
        with contextlib.ExitStack() as afterwards, self._alone:
            for step in (self._loop.close, self._thread.join, *(channel.close for channel in self._channels)):
                afterwards.callback(step)
            afterwards.callback(self._loop.call_soon_threadsafe, self._loop.stop)
            self._wait_for(super().close())

    def _started_sender(self) -> Sender:
        if self._closed:
            raise RuntimeError("the client is closed")
        if self._process_id != os.getpid():
            with self._starting:
                if not self._process_id:
                    self._start()
            if self._process_id != os.getpid():
                raise RuntimeError("this Client was used before the process forked: make one in each process")
        assert self._sender
        return self._sender

    def _start(self) -> None:
        async def start_sender() -> None:
            self._start_sender()

        self._channels = self._endpoints.open_channels(grpc)
        self._methods = [methods_of(channel) for channel in self._channels]
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, name="quotad-client", daemon=True)
        self._thread.start()
        self._wait_for(start_sender())
        self._process_id = os.getpid()
        atexit.register(self._close_at_exit)

    def _close_at_exit(self) -> None:
        with contextlib.suppress(Undelivered):  # Each is in the spool, and the log.
            finish(self.close())

    def _wait_for(self, work: Coroutine[Any, Any, T]) -> T:
        return asyncio.run_coroutine_threadsafe(work, self._loop).result()


async def _awaited(start: Callable[..., Awaitable[Any]], *arguments: object) -> Any:
    return await start(*arguments)


def finish(work: Coroutine[Any, Any, T]) -> T:
    """Runs a coroutine that awaits only a BlockingLink."""
    try:
        work.send(None)
    except StopIteration as done:
        result: T = done.value
        return result
    raise AssertionError("a blocking call was suspended")
