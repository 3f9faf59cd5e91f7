"""Health and reflection from grpcio's own packages, as streams of raw messages that either listener can serve."""

import asyncio
import contextlib
from collections.abc import AsyncGenerator, AsyncIterator, Callable
from types import SimpleNamespace
from typing import Any, NamedTuple, NoReturn

from google.protobuf.message import Message
from grpc import StatusCode
from grpc_health.v1 import health, health_pb2

from quotad.rpc.listeners import reflection
from quotad.rpc.listeners.service import Service
from quotad.rpc.listeners.status import CallFailed, not_one_message, parse

Requests = AsyncIterator[bytes]
Responses = AsyncGenerator[Message, None]


class StandardMethod(NamedTuple):
    respond: Callable[[Requests], Responses]
    needs_token: bool


class StandardMethods:
    def __init__(self, service: Service) -> None:
        self._service = service
        self._names = sorted({path.split("/")[1] for path in service.handlers})
        self._health: Any = health.aio.HealthServicer()  # type: ignore[attr-defined]
        reflecting = StandardMethod(reflection.Reflection([*self._names, health.SERVICE_NAME]).respond, True)
        self._watchers: set[asyncio.Queue[Message | None]] = set()
        self.by_path = {
            f"/{health.SERVICE_NAME}/Check": StandardMethod(self._check, needs_token=False),
            f"/{health.SERVICE_NAME}/List": StandardMethod(self._list, needs_token=False),
            f"/{health.SERVICE_NAME}/Watch": StandardMethod(self._watch, needs_token=False),
            **{f"/{name}/{reflection.METHOD}": reflecting for name in reflection.SERVICES},
        }

    async def start_serving(self) -> None:
        await self.set_serving(self._service.serving)

    async def set_serving(self, serving: bool) -> None:
        status = health_pb2.HealthCheckResponse
        for name in ("", *self._names):
            await self._health.set(name, status.SERVING if serving else status.NOT_SERVING)

    async def stop_serving(self) -> None:
        """Tells the watchers, then ends their streams so that they do not hold up the drain."""
        await self._health.enter_graceful_shutdown()
        await asyncio.sleep(0)
        for updates in self._watchers:
            updates.put_nowait(None)

    async def serve(self, method: StandardMethod, requests: Requests, write: Callable[[bytes], Any]) -> None:
        """Raises CallFailed. Even health waits for the sync, so it stops answering when the disk does."""
        async with contextlib.aclosing(method.respond(requests)) as responses:
            async for response in responses:
                await synced(self._service)
                await write(response.SerializeToString())

    async def _status_of(self, request: health_pb2.HealthCheckRequest) -> Any:
        async def abort(status: StatusCode) -> NoReturn:
            raise CallFailed(status, "unknown service")

        return await self._health.Check(request, SimpleNamespace(abort=abort))

    async def _check(self, requests: Requests) -> Responses:
        yield await self._status_of(parse(health_pb2.HealthCheckRequest, await only_message(requests)))

    async def _list(self, requests: Requests) -> Responses:
        parse(health_pb2.HealthListRequest, await only_message(requests))
        names = ["", *self._names]
        statuses = {name: await self._status_of(health_pb2.HealthCheckRequest(service=name)) for name in names}
        yield health_pb2.HealthListResponse(statuses=statuses)

    async def _watch(self, requests: Requests) -> Responses:
        request = parse(health_pb2.HealthCheckRequest, await only_message(requests))
        # The servicer holds a lock while it writes. The queue keeps a watcher that never reads from blocking the rest.
        updates: asyncio.Queue[Message | None] = asyncio.Queue()
        watching = asyncio.create_task(self._health.Watch(request, SimpleNamespace(write=updates.put)))
        self._watchers.add(updates)
        try:
            while (update := await updates.get()) is not None:
                yield update
        finally:
            self._watchers.remove(updates)
            watching.cancel()
        raise CallFailed(StatusCode.UNAVAILABLE, "the daemon is stopping")


async def synced(service: Service) -> None:
    """Waits until everything decided so far is on disk."""
    done = asyncio.Event()
    service.after_sync(done.set)
    await done.wait()


async def only_message(requests: Requests) -> bytes:
    message = await anext(requests, None)
    if message is None or await anext(requests, None) is not None:
        raise not_one_message()
    return message
