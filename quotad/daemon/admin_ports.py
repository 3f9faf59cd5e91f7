"""Serves AdminService: always on admin.sock, and on --admin-listen if that is given."""

import contextlib
import logging

import grpc

from quotad.rpc.admin_grpc import grpc_handlers
from quotad.rpc.admin_service import AdminService
from quotad.rpc.auth import TokenAuthenticator
from quotad.rpc.listeners import Tls, WireLimits
from quotad.rpc.listeners.address import Address, UnixAddress, parse_address
from quotad.rpc.listeners.grpcio_server import bind_grpcio_server
from quotad.store.directory import DataDirectory

log = logging.getLogger(__name__)

SOCKET_LIMITS = WireLimits(message_bytes=256 << 20)
PORT_LIMITS = WireLimits(message_bytes=4 << 20, streams=32, connections=256)
DRAIN_S = 1


async def start_admin_socket(
    running: contextlib.AsyncExitStack, service: AdminService, directory: DataDirectory
) -> None:
    server, address = bind_grpcio_server(UnixAddress(directory.admin_socket), None, SOCKET_LIMITS)
    server.add_generic_rpc_handlers(grpc_handlers(service.calls(None)))
    await _start(running, server, address)


async def start_admin_port(
    running: contextlib.AsyncExitStack, service: AdminService, listen: str, tls: Tls | None
) -> None:
    server, address = bind_grpcio_server(parse_address(listen), tls, PORT_LIMITS)
    server.add_generic_rpc_handlers(grpc_handlers(service.calls(TokenAuthenticator(service.ledger.state))))
    await _start(running, server, address)
    log.info("the admin port is %s", address)


async def _start(running: contextlib.AsyncExitStack, server: grpc.aio.Server, address: Address) -> None:
    await server.start()
    running.callback(address.release)
    running.push_async_callback(server.stop, DRAIN_S)
