"""Listening addresses: HOST:PORT, [IPV6]:PORT or unix:PATH."""

import contextlib
import ipaddress
import os
import re
import socket
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from urllib.parse import quote


@dataclass(frozen=True)
class TcpAddress:
    host: str
    ip: str
    port: int

    def __str__(self) -> str:
        return _join(self.host, self.port)

    @property
    def is_local(self) -> bool:
        return ipaddress.ip_address(self.ip).is_loopback

    @property
    def grpcio_form(self) -> str:
        return _join(self.ip, self.port)

    def with_port(self, port: int) -> "TcpAddress":
        return replace(self, port=port)

    def listen(self) -> tuple[socket.socket, "TcpAddress"]:
        family = socket.AF_INET6 if ":" in self.ip else socket.AF_INET
        with _naming(self):
            where = socket.getaddrinfo(self.ip, self.port, family, socket.SOCK_STREAM)[0][4]
            bound = socket.create_server(where, family=family, backlog=socket.SOMAXCONN, dualstack_ipv6=self.ip == "::")
        return bound, self.with_port(bound.getsockname()[1])

    def release(self) -> None:
        """A port leaves nothing behind."""


@dataclass(frozen=True)
class UnixAddress:
    path: Path
    is_local = True

    def __str__(self) -> str:
        return f"unix:{self.path}"

    @property
    def grpcio_form(self) -> str:
        return f"unix:{quote(os.fsencode(self.path))}"

    def with_port(self, port: int) -> "UnixAddress":
        return self

    def listen(self) -> tuple[socket.socket, "UnixAddress"]:
        with _naming(self), owner_only(), socket.socket(socket.AF_UNIX) as bound:
            if self._is_abandoned():
                self.path.unlink()
            bound.bind(str(self.path))
            bound.listen(socket.SOMAXCONN)
            return bound.dup(), self

    def release(self) -> None:
        if self._is_abandoned():
            self.path.unlink(missing_ok=True)

    def _is_abandoned(self) -> bool:
        if not self.path.is_socket():
            return False
        with socket.socket(socket.AF_UNIX) as probe:
            probe.setblocking(False)
            try:
                probe.connect(str(self.path))
            except OSError as error:
                return isinstance(error, ConnectionRefusedError)
        return False


Address = TcpAddress | UnixAddress


def parse_address(text: str) -> Address:
    """A host name stands for one address: its first, IPv4 before IPv6."""
    if text.startswith("unix:") and text != "unix:":
        return UnixAddress(Path(re.sub("^unix:(//(?=/))?", "", text)))
    match = re.fullmatch(r"(?:\[([^\]]+)\]|([^\s:\[\]]+)):([0-9]{1,5})", text)
    if not match or int(match[3]) > 65535:
        raise ValueError(f"cannot listen on {text!r}: expected HOST:PORT, [IPV6]:PORT or unix:PATH")
    host = match[1] or match[2]
    try:
        found = socket.getaddrinfo(host, None, type=socket.SOCK_STREAM)
    except (OSError, UnicodeError) as error:
        raise ValueError(f"cannot listen on {text!r}: {error}") from error
    first = min(found, key=lambda entry: entry[0] != socket.AF_INET)
    return TcpAddress(host, socket.getnameinfo(first[4], socket.NI_NUMERICHOST)[0], int(match[3]))


@contextlib.contextmanager
def owner_only() -> Iterator[None]:
    """A socket file made inside this is never open to others, not even for a moment."""
    previous = os.umask(0o177)
    try:
        yield
    finally:
        os.umask(previous)


@contextlib.contextmanager
def _naming(address: Address) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno and error.errno > 0 else error
        raise OSError(f"cannot listen on {address}: {cause}") from error


def _join(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
