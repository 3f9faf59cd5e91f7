"""A sidecar's connection to whichever of its authority's addresses is answering."""

import asyncio
import codecs
import ipaddress
import re
from pathlib import Path
from typing import Any

import grpc
from google.protobuf.message import Message
from google.protobuf.message_factory import GetMessageClass

from quotad.daemon.settings import StartError, UpstreamSettings
from quotad.link.v1 import link_pb2

SERVICE = link_pb2.DESCRIPTOR.services_by_name["LinkService"]
CLOSING_S = 15  # Longer than any call, so that none is cancelled.
OPTIONS = [
    ("grpc.max_receive_message_length", -1),
    ("grpc.use_local_subchannel_pool", 1),  # So that a new channel is a new connection, tried at once.
    ("grpc.enable_http_proxy", 0),
    ("grpc.enable_retries", 0),
]
_ADDRESS = re.compile(r"unix:.+|(?:\[([0-9a-fA-F:.]+)\]|([\w.-]+)):[0-9]{1,5}")


class Upstream:
    def __init__(self, settings: UpstreamSettings) -> None:
        """Raises StartError if an address or file cannot be used. The files are read again at each reconnection."""
        if bool(settings.cert) != bool(settings.key):
            raise StartError("mutual TLS needs both --upstream-cert and --upstream-key")
        if settings.plaintext and (settings.ca or settings.cert):
            raise StartError("--upstream-plaintext cannot go with --upstream-ca or --upstream-cert")
        for address in settings.addresses:
            if not _ADDRESS.fullmatch(address):
                raise StartError(f"--upstream {address!r} is not HOST:PORT, [IPV6]:PORT or unix:PATH")
        self._settings = settings
        self._index = 0
        self._channel: grpc.aio.Channel | None = None
        self._closing: set[asyncio.Task[None]] = set()
        self.read_files()

    @property
    def address(self) -> str:
        return self._settings.addresses[self._index]

    def read_files(self) -> None:
        settings = self._settings
        token = _read(settings.token_file).strip()
        if not re.fullmatch(rb"[!-~]+", token):
            raise StartError(f"{settings.token_file} must hold one token, as `quotad token create` prints it")
        self._metadata = (("authorization", f"Bearer {token.decode()}"),)
        ca, key, cert = (_read_pem(path) if path else None for path in (settings.ca, settings.key, settings.cert))
        self._credentials = grpc.ssl_channel_credentials(ca, key, cert)

    async def call(self, method: str, request: Message, timeout_s: float) -> Any:
        """Raises grpc.aio.AioRpcError."""
        self._channel = self._channel or self._connect()
        send = self._channel.unary_unary(
            f"/{SERVICE.full_name}/{method}",
            type(request).SerializeToString,
            GetMessageClass(SERVICE.methods_by_name[method].output_type).FromString,
        )
        return await send(request, timeout=timeout_s, metadata=self._metadata)

    def move_on(self) -> None:
        """Later calls go to the next address, on a new connection: the old one may be silently dead."""
        self._index = (self._index + 1) % len(self._settings.addresses)
        if self._channel:
            closing = asyncio.create_task(self._channel.close(CLOSING_S))
            self._closing.add(closing)
            closing.add_done_callback(self._closing.discard)
            self._channel = None

    async def close(self) -> None:
        if self._channel:
            await self._channel.close(None)

    def _connect(self) -> grpc.aio.Channel:
        settings = self._settings
        if settings.plaintext or (_is_local(self.address) and not (settings.ca or settings.cert)):
            return grpc.aio.insecure_channel(self.address, OPTIONS)
        return grpc.aio.secure_channel(self.address, self._credentials, OPTIONS)


def _is_local(address: str) -> bool:
    """By its spelling alone, since a name may not resolve while the node is cut off."""
    host = address.rpartition(":")[0].strip("[]")
    try:
        return address.startswith("unix:") or host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


def _read(path: Path) -> bytes:
    try:
        return path.read_bytes().removeprefix(codecs.BOM_UTF8)
    except OSError as error:
        raise StartError(f"cannot read {path}: {error.strerror}") from error


def _read_pem(path: Path) -> bytes:
    if b"-----BEGIN " not in (content := _read(path)):
        raise StartError(f"{path} is not a PEM file")
    return content
