"""HTTP/1.1 on h11, which costs a sidecar almost no memory. It shares billing's thread, so all it does is rationed.

A connection carries one GET or HEAD.
"""

import asyncio
import contextlib
import logging
import socket
from collections.abc import Awaitable, Callable
from http import HTTPStatus
from typing import NamedTuple

import h11

from quotad.rpc.listeners.tls import CredentialFiles, Tls

log = logging.getLogger(__name__)

MAX_CONNECTIONS = 256
MAX_REQUEST_BYTES = 16 << 10
READ_BYTES = 64 << 10
ACCEPT_INTERVAL_S = 0.004
ACCEPT_RETRY_S = 1
CLIENT_TIMEOUT_S = 10
_ALWAYS = [("Connection", "close"), ("Cache-Control", "no-store"), ("X-Content-Type-Options", "nosniff")]


class Response(NamedTuple):
    status: int
    body: bytes
    headers: tuple[tuple[bytes, bytes], ...]


def text_response(status: int, text: str, *headers: tuple[bytes, bytes]) -> Response:
    return Response(status, f"{text}\n".encode(), ((b"Content-Type", b"text/plain; charset=utf-8"), *headers))


async def next_event(connection: h11.Connection, reader: asyncio.StreamReader) -> object:
    while (event := connection.next_event()) is h11.NEED_DATA:
        connection.receive_data(await reader.read(READ_BYTES))
    return event


class HttpServer:
    def __init__(
        self, listening: socket.socket, tls: Tls | None, answer: Callable[[h11.Request], Awaitable[Response]]
    ) -> None:
        listening.setblocking(False)
        self._listening = listening
        self._credentials = CredentialFiles(tls) if tls else None
        self._answer = answer
        self._serving: set[asyncio.Task[None]] = set()
        self._silent: dict[asyncio.Task[None], None] = {}  # Those that have sent no request yet, oldest first.
        self._accepting = asyncio.create_task(self._accept())

    async def close(self) -> None:
        tasks = [self._accepting, *self._serving]
        for task in tasks:
            task.cancel()
        await asyncio.wait(tasks)
        self._listening.close()

    async def _accept(self) -> None:
        while True:
            await asyncio.sleep(ACCEPT_INTERVAL_S)
            if len(self._serving) >= MAX_CONNECTIONS:
                if self._silent:  # Idle connections must not keep a health check out.
                    next(iter(self._silent)).cancel()
                continue
            try:
                accepted, _ = await asyncio.get_running_loop().sock_accept(self._listening)
            except OSError as error:
                log.warning("the HTTP port cannot accept: %s", error)
                await asyncio.sleep(ACCEPT_RETRY_S)
                continue
            task = asyncio.create_task(self._serve(accepted))
            self._serving.add(task)
            self._silent[task] = None
            task.add_done_callback(self._forget)

    def _forget(self, task: asyncio.Task[None]) -> None:
        self._serving.discard(task)
        self._silent.pop(task, None)

    async def _serve(self, accepted: socket.socket) -> None:
        with accepted, contextlib.suppress(OSError):
            async with asyncio.timeout(CLIENT_TIMEOUT_S):
                reader, writer = await self._open(accepted)
            try:
                await self._exchange(reader, writer)
            finally:
                writer.transport.abort()

    async def _open(self, accepted: socket.socket) -> tuple[asyncio.StreamReader, asyncio.StreamWriter]:
        loop, reader = asyncio.get_running_loop(), asyncio.StreamReader()
        context = self._credentials.current().context if self._credentials else None
        if context:
            context.set_alpn_protocols(["http/1.1"])
        transport, protocol = await loop.connect_accepted_socket(
            lambda: asyncio.StreamReaderProtocol(reader), accepted, ssl=context
        )
        return reader, asyncio.StreamWriter(transport, protocol, reader, loop)

    async def _exchange(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        connection = h11.Connection(h11.SERVER, MAX_REQUEST_BYTES)
        try:
            async with asyncio.timeout(CLIENT_TIMEOUT_S):
                request = await next_event(connection, reader)
        except h11.RemoteProtocolError as error:
            await _send(connection, writer, text_response(error.error_status_hint, "not a valid HTTP/1.1 request"))
            return
        if not isinstance(request, h11.Request):
            return
        if task := asyncio.current_task():
            del self._silent[task]
        if len(request.target) + sum(len(name) + len(value) for name, value in request.headers) > MAX_REQUEST_BYTES:
            response = text_response(431, f"the request is larger than {MAX_REQUEST_BYTES} bytes")
        elif request.method in (b"GET", b"HEAD"):
            response = await self._answer(request)
        else:
            response = text_response(405, "this port is read-only", (b"Allow", b"GET, HEAD"))
        await _send(connection, writer, response, with_body=request.method != b"HEAD")


async def _send(
    connection: h11.Connection, writer: asyncio.StreamWriter, response: Response, with_body: bool = True
) -> None:
    headers = [*response.headers, *((name.encode(), value.encode()) for name, value in _ALWAYS)]
    headers.append((b"Content-Length", b"%d" % len(response.body)))
    head = h11.Response(status_code=response.status, reason=HTTPStatus(response.status).phrase, headers=headers)
    writer.write(connection.send(head) + (connection.send(h11.Data(response.body)) if with_body else b""))
    writer.close()
    async with asyncio.timeout(CLIENT_TIMEOUT_S):
        await writer.wait_closed()
