"""Accepts connections, times them out, and drains them."""

import asyncio
import logging
import socket

from quotad.rpc.listeners.address import Address
from quotad.rpc.listeners.native.connection import Connection
from quotad.rpc.listeners.native.server import Server
from quotad.rpc.listeners.open_files import gateway_connections
from quotad.rpc.listeners.service import Service, WireLimits
from quotad.rpc.listeners.standard_methods import StandardMethods
from quotad.rpc.listeners.tls import CredentialFiles, Tls

log = logging.getLogger(__name__)

ACCEPTS_PER_TURN = 16  # A burst of handshakes must not hold up the calls of open connections.
KEEPALIVE_IDLE_S = 60


class NativeListener:
    kind = "native"

    def __init__(self, address: Address, service: Service, tls: Tls | None, limits: WireLimits) -> None:
        self._loop = asyncio.get_running_loop()
        self._limits = limits
        self._files = CredentialFiles(tls) if tls else None
        self._standard = StandardMethods(service)
        self._server = Server(service, self._standard, limits)
        self._most_connections = gateway_connections(limits.connections)
        self._turned_away = 0
        self._closing = False
        self._connections: dict[Connection, asyncio.Task[None]] = {}
        self._address: Address
        self._socket, self._address = address.listen()
        self._socket.setblocking(False)
        self.address = str(self._address)

    @property
    def buffered_bytes(self) -> int:
        return self._server.buffered_bytes

    async def start(self) -> None:
        await self._standard.start_serving()
        self._resume_accepting()
        self._tick()

    async def set_serving(self, serving: bool) -> None:
        await self._standard.set_serving(serving)

    async def close(self) -> None:
        if self._closing:
            return
        self._closing = True
        self._loop.remove_reader(self._socket.fileno())
        self._socket.close()
        self._address.release()
        await self._standard.stop_serving()
        for connection in list(self._connections):
            connection.drain()
        if tasks := list(self._connections.values()):
            await asyncio.wait(tasks, timeout=self._limits.drain_s)
            for task in tasks:
                task.cancel()
            await asyncio.wait(tasks)
        self._timer.cancel()

    def _resume_accepting(self) -> None:
        if not self._closing:
            self._loop.add_reader(self._socket.fileno(), self._accept)

    def _accept(self) -> None:
        for _ in range(ACCEPTS_PER_TURN):
            try:
                accepted, _ = self._socket.accept()
            except (BlockingIOError, ConnectionAbortedError):
                return
            except OSError as error:
                log.warning("not accepting connections for a second: %s", error)
                self._loop.remove_reader(self._socket.fileno())
                self._loop.call_later(1, self._resume_accepting)
                return
            if len(self._connections) >= self._most_connections:
                self._turned_away += 1
                accepted.close()
                continue
            lost = asyncio.Event()
            connection = Connection(self._server, lost.set)
            self._connections[connection] = self._loop.create_task(self._serve(accepted, connection, lost))

    async def _serve(self, accepted: socket.socket, connection: Connection, lost: asyncio.Event) -> None:
        try:
            await self._attach(accepted, connection)
            if self._closing:
                connection.drain()
            await lost.wait()
        except OSError as error:
            log.debug("a connection failed to start: %r", error)
        finally:
            connection.abort()
            accepted.close()
            del self._connections[connection]

    async def _attach(self, accepted: socket.socket, connection: Connection) -> None:
        if accepted.family != socket.AF_UNIX:
            accepted.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            accepted.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
            if hasattr(socket, "TCP_KEEPIDLE"):
                accepted.setsockopt(socket.IPPROTO_TCP, socket.TCP_KEEPIDLE, KEEPALIVE_IDLE_S)
        await self._loop.connect_accepted_socket(
            lambda: connection,
            accepted,
            ssl=self._files.current().context if self._files else None,
            ssl_handshake_timeout=self._limits.handshake_s if self._files else None,
        )

    def _tick(self) -> None:
        shortest_s = min(self._limits.handshake_s, self._limits.stall_s, self._limits.idle_s)
        self._timer = self._loop.call_later(min(1, shortest_s / 4), self._tick)
        if self._turned_away:
            log.warning("turned away %d connections: %d are open", self._turned_away, self._most_connections)
            self._turned_away = 0
        for connection in list(self._connections):
            connection.check_timeouts()
