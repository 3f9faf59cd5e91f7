"""Requests, responses, and what answers them."""

from collections.abc import Coroutine
from dataclasses import dataclass
from http import HTTPStatus
from typing import Any, NamedTuple, Protocol

MAX_HEAD_BYTES = 16 << 10
_ALWAYS = b"Cache-Control: no-store\r\nX-Content-Type-Options: nosniff\r\n"
_OPENINGS = {status.value: b"HTTP/1.1 %d %s\r\n%s" % (status, status.phrase.encode(), _ALWAYS) for status in HTTPStatus}


@dataclass(slots=True)
class Request:
    target: bytes
    headers: dict[bytes, bytes]
    """By lower-case name. A repeated header has its values joined by commas, which no token has."""
    began_ns: int
    method: bytes = b""
    body: bytes = b""
    keeps_alive: bool = False
    is_old: bool = False
    """HTTP/1.0, which has no chunks."""

    @property
    def path(self) -> bytes:
        return self.target.partition(b"?")[0]

    @property
    def authorization(self) -> bytes:
        return self.headers.get(b"authorization", b"")


class Response(NamedTuple):
    status: int
    body: bytes
    headers: bytes
    """Whole lines."""


def header(name: bytes, value: bytes) -> bytes:
    return b"%s: %s\r\n" % (name, value)


def text_response(status: int, text: str, headers: bytes = b"") -> Response:
    return Response(status, f"{text}\n".encode(), b"Content-Type: text/plain; charset=utf-8\r\n" + headers)


def opening(status: int, request: Request) -> bytes:
    if not request.keeps_alive:
        return _OPENINGS[status] + b"Connection: close\r\n"
    return _OPENINGS[status] + b"Connection: keep-alive\r\n" if request.is_old else _OPENINGS[status]


class Responder(Protocol):
    """A connection, as what answers its request sees it. Once the client has left, sending does nothing."""

    def respond(self, response: Response) -> None: ...

    def respond_later(self, work: Coroutine[Any, Any, Response]) -> None: ...

    def begin_stream(self, headers: bytes) -> None:
        """From `work`, whose response then has only the last of the body. It is cancelled if the client leaves."""

    async def write(self, data: bytes) -> None: ...


class Application(Protocol):
    def screen(self, request: Request, size: int) -> Response | None:
        """Asked as a large body arrives, with the size that it will at least have. A response refuses it."""

    def answer(self, request: Request, responder: Responder) -> None: ...
