"""Serves a table of handlers over gRPC: natively on libnghttp2, or on grpcio. See docs/reference/grpc.md."""

import logging
from typing import TYPE_CHECKING, Literal

from quotad.rpc.http2 import LibraryMissing
from quotad.rpc.listeners.address import parse_address
from quotad.rpc.listeners.grpcio_listener import GrpcioListener
from quotad.rpc.listeners.service import Listener, Service, WireLimits
from quotad.rpc.listeners.tls import Tls

if TYPE_CHECKING:
    from quotad.rpc.listeners.native.listener import NativeListener

__all__ = ["Listener", "Service", "Tls", "WireLimits", "start_listener"]

log = logging.getLogger(__name__)


async def start_listener(
    kind: Literal["auto", "native", "grpcio"],
    address: str,
    service: Service,
    tls: Tls | None = None,
    limits: WireLimits | None = None,
) -> Listener:
    """Raises OSError or ValueError, naming the cause, if the address, the TLS files or the kind cannot be used."""
    listener = _implementation(kind)(parse_address(address), service, tls, limits or WireLimits())
    await listener.start()
    return listener


def _implementation(kind: str) -> "type[NativeListener | GrpcioListener]":
    if kind != "grpcio":
        try:
            from quotad.rpc.listeners.native.listener import NativeListener
        except LibraryMissing as error:
            if kind == "native":
                raise OSError(f"the native listener needs libnghttp2: {error}") from error
            log.warning("serving on grpcio, which is much slower: install libnghttp2 (%s)", error)
        else:
            return NativeListener
    return GrpcioListener
