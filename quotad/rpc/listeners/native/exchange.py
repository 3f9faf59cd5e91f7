"""Runs a streaming method as a task, on one stream of a native session."""

import asyncio
import logging
from collections.abc import AsyncIterator, Awaitable, Callable
from typing import Any, Protocol

from grpc import StatusCode

from quotad.rpc.listeners.status import CallFailed

log = logging.getLogger(__name__)

Serve = Callable[[AsyncIterator[bytes], Callable[[bytes], Any]], Awaitable[None]]


class Stream(Protocol):
    @property
    def ended(self) -> bool: ...
    def take_message(self) -> bytes | None: ...
    def send_message(self, message: bytes, when_sent: Callable[[], None]) -> None: ...
    def finish(self, failure: CallFailed | None) -> None: ...


class Exchange:
    def __init__(self, serve: Serve, stream: Stream) -> None:
        self._stream = stream
        self._arrived = asyncio.Event()
        self._task = asyncio.create_task(self._run(serve))

    def wake(self) -> None:
        self._arrived.set()

    def cancel(self) -> None:
        self._task.cancel()

    async def _run(self, serve: Serve) -> None:
        try:
            await serve(self._requests(), self._write)
        except CallFailed as failure:
            self._stream.finish(failure)
        except Exception:
            log.exception("a streaming call failed")
            self._stream.finish(CallFailed(StatusCode.INTERNAL, "internal error"))
        else:
            self._stream.finish(None)

    async def _requests(self) -> AsyncIterator[bytes]:
        while True:
            if (message := self._stream.take_message()) is not None:
                yield message
            elif self._stream.ended:
                return
            else:
                self._arrived.clear()
                await self._arrived.wait()

    async def _write(self, message: bytes) -> None:
        sent = asyncio.Event()
        self._stream.send_message(message, sent.set)
        await sent.wait()
