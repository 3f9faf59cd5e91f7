"""Accepts the HTTP port's connections, times them out, and drains them."""

import asyncio
import contextlib
import logging
import socket
from time import monotonic_ns

from quotad.rpc.http1.connection import Connection, Shared
from quotad.rpc.http1.messages import Application
from quotad.rpc.http1.ration import Ration
from quotad.rpc.listeners.open_files import http_connections
from quotad.rpc.listeners.tls import CredentialFiles, Tls

log = logging.getLogger(__name__)

ACCEPT_RETRY_S = 1
FULL_RETRY_S = 0.02
DRAIN_S = 5
# What setting a connection up costs later, where the ration cannot time it.
PLAIN_SETUP_NS = 100_000
TLS_SETUP_NS = 3_500_000


class HttpServer:
    def __init__(self, listening: socket.socket, tls: Tls | None, application: Application) -> None:
        listening.setblocking(False)
        self._loop = asyncio.get_running_loop()
        self._listening = listening
        self._credentials = CredentialFiles(tls) if tls else None
        self._shared = Shared(application, Ration())
        self._most_connections = http_connections()
        self._connections: dict[Connection, asyncio.Task[None]] = {}
        self._is_closing = False
        self._listen()
        self._tick()

    async def close(self) -> None:
        self._is_closing = True
        self._loop.remove_reader(self._listening.fileno())
        self._listening.close()
        for connection in list(self._connections):
            connection.drain()
        if tasks := list(self._connections.values()):
            await asyncio.wait(tasks, timeout=DRAIN_S)
            for task in tasks:
                task.cancel()
            await asyncio.wait(tasks)
        self._timer.cancel()

    def _listen(self) -> None:
        if not self._is_closing:
            self._loop.add_reader(self._listening.fileno(), self._ask_for_turn)

    def _ask_for_turn(self) -> None:
        self._loop.remove_reader(self._listening.fileno())
        self._shared.ration.run(self._accept)

    def _accept(self) -> bool:
        if self._is_closing:
            return False
        is_full = len(self._connections) >= self._most_connections
        if is_full and not self._shared.waiting:
            self._loop.call_later(FULL_RETRY_S, self._listen)
            return False
        try:
            accepted, _ = self._listening.accept()
        except (BlockingIOError, ConnectionAbortedError):
            self._listen()
            return False
        except OSError as error:
            log.warning("the HTTP port cannot accept: %s", error)
            self._loop.call_later(ACCEPT_RETRY_S, self._listen)
            return False
        if is_full:  # Idle connections must not keep a health check out.
            idlest = next(iter(self._shared.waiting))
            del self._shared.waiting[idlest]
            self._connections[idlest].cancel()
        lost = asyncio.Event()
        connection = Connection(self._shared, lost.set)
        self._shared.waiting[connection] = None
        task = self._connections[connection] = self._loop.create_task(self._serve(accepted, connection, lost))
        task.add_done_callback(lambda _: self._forget(accepted, connection))
        self._shared.ration.charge(TLS_SETUP_NS if self._credentials else PLAIN_SETUP_NS)
        return True

    async def _serve(self, accepted: socket.socket, connection: Connection, lost: asyncio.Event) -> None:
        context = self._credentials.current().context if self._credentials else None
        if context:
            context.set_alpn_protocols(["http/1.1"])
        with contextlib.suppress(OSError):
            if accepted.family != socket.AF_UNIX:
                accepted.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                accepted.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
            await self._loop.connect_accepted_socket(
                lambda: connection, accepted, ssl=context, ssl_handshake_timeout=10 if context else None
            )
            await lost.wait()

    def _forget(self, accepted: socket.socket, connection: Connection) -> None:
        connection.abort()
        accepted.close()
        del self._connections[connection]
        self._shared.waiting.pop(connection, None)

    def _tick(self) -> None:
        self._timer = self._loop.call_later(1, self._tick)
        now_ns = monotonic_ns()
        for connection in list(self._connections):
            connection.check_timeout(now_ns)
