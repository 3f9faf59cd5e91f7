"""Reads one connection's requests, and answers them one at a time."""

import asyncio
import logging
from collections import deque
from collections.abc import Callable, Coroutine
from dataclasses import dataclass, field
from time import monotonic_ns
from typing import Any

import httptools

from quotad.rpc.http1.messages import (
    MAX_HEAD_BYTES,
    Application,
    Request,
    Response,
    opening,
    text_response,
)
from quotad.rpc.http1.ration import Ration

log = logging.getLogger(__name__)

SLICE_BYTES = 4 << 10  # Of tiny headers or chunks, this much is a turn's work.
UNSCREENED_BYTES = 16 << 10
MAX_BUFFERED_BYTES = 256 << 20
SECOND_NS = 1_000_000_000
FIRST_REQUEST_NS = 10 * SECOND_NS
STALL_NS = 30 * SECOND_NS
IDLE_NS = 120 * SECOND_NS  # Longer than proxies keep an idle connection, so that they are the ones to close it.
LINGER_NS = 2 * SECOND_NS


@dataclass
class Shared:
    application: Application
    ration: Ration
    buffered_bytes: int = 0
    """Of large bodies that have yet to be answered."""
    waiting: dict["Connection", None] = field(default_factory=dict)
    """Those with no request in hand, longest first."""


class _Rejected(Exception):
    def __init__(self, response: Response) -> None:
        self.response = response


class Connection(asyncio.Protocol):
    _transport: asyncio.Transport
    _current: Request

    def __init__(self, shared: Shared, when_lost: Callable[[], None]) -> None:
        self._shared, self._when_lost = shared, when_lost
        self._parser: Any = httptools.HttpRequestParser(self)
        self._unparsed = self._restated = b""
        self._arriving: Request | None = None
        self._head_bytes = self._body_bytes = self._counted_bytes = self._unheard_bytes = 0
        self._body: list[bytes] = []
        self._requests: deque[Request] = deque()
        self._rejection: Response | None = None
        self._task: asyncio.Task[None] | None = None
        self._drained = asyncio.Event()
        self._drained.set()
        self._deadline_ns = monotonic_ns() + FIRST_REQUEST_NS
        self._is_open = self._is_busy = self._is_queued = self._is_paused = self._is_streaming = False
        self._is_last = self._has_ended = False

    # The transport's events.

    def connection_made(self, transport: Any) -> None:
        self._transport, self._is_open = transport, True

    def connection_lost(self, error: Exception | None) -> None:
        self._stop()
        self._when_lost()

    def data_received(self, data: bytes) -> None:
        if self._is_open:
            self._unparsed += data
            self._proceed()

    def eof_received(self) -> bool:
        """A client may close its half once it has sent a request. One that has left a stream looks the same."""
        self._has_ended = True
        is_owed = self._is_open and not self._is_streaming and bool(self._is_busy or self._is_queued)
        return is_owed and self._transport.can_write_eof()

    def pause_writing(self) -> None:
        self._drained.clear()
        self._deadline_ns = monotonic_ns() + STALL_NS

    def resume_writing(self) -> None:
        self._drained.set()
        self._proceed()

    # The parser's events.

    def on_message_begin(self) -> None:
        self._arriving = Request(b"", {}, monotonic_ns())
        self._head_bytes = self._body_bytes = 0
        self._deadline_ns = self._arriving.began_ns + STALL_NS

    def on_url(self, part: bytes) -> None:
        assert self._arriving
        self._arriving.target += part
        self._head_bytes += len(part)

    def on_header(self, name: bytes, value: bytes) -> None:
        assert self._arriving
        self._head_bytes += len(name) + len(value) + 4
        if self._head_bytes > MAX_HEAD_BYTES:
            raise _head_too_large()
        if not self._arriving.method:  # Otherwise it is a trailer.
            headers, name = self._arriving.headers, name.lower()
            headers[name] = b"%s,%s" % (headers[name], value) if name in headers else value

    def on_headers_complete(self) -> None:
        request, parser = self._arriving, self._parser
        assert request
        self._unheard_bytes = 0
        request.method, request.keeps_alive = parser.get_method(), parser.should_keep_alive()
        request.is_old = parser.get_http_version() != "1.1"
        if self._head_bytes > MAX_HEAD_BYTES:
            raise _head_too_large()
        if parser.should_upgrade():
            self._decline_upgrade(request)
        if b"expect" in request.headers and not (self._requests or request.is_old):
            self._check_body(request, 0)
            self._transport.write(b"HTTP/1.1 100 Continue\r\n\r\n")

    def on_body(self, part: bytes) -> None:
        self._body_bytes += len(part)
        self._unheard_bytes = 0
        if self._body_bytes > UNSCREENED_BYTES:
            assert self._arriving
            self._check_body(self._arriving, self._body_bytes)
            self._counted_bytes += len(part)
            self._shared.buffered_bytes += len(part)
        if self._body and len(self._body[-1]) < SLICE_BYTES // 2:  # Tiny chunks must not cost an object each.
            self._body[-1] += part
        else:
            self._body.append(part)

    def on_message_complete(self) -> None:
        if self._arriving and not self._parser.should_upgrade():
            self._arriving.body = b"".join(self._body)
            self._requests.append(self._arriving)
            self._arriving, self._body = None, []

    # What the application and the server call.

    def respond(self, response: Response) -> None:
        if not self._is_open or self._transport.is_closing():
            return
        began_ns, request = monotonic_ns(), self._current
        request.keeps_alive &= not self._is_last
        if self._is_streaming:
            self._transport.write(self._chunk(response.body) + self._chunk(b""))
        else:
            parts = opening(response.status, request), response.headers, len(response.body)
            body = b"" if request.method == b"HEAD" else response.body
            self._transport.write(b"%s%sContent-Length: %d\r\n\r\n%s" % (*parts, body))
        self._is_busy = self._is_streaming = False
        self._shared.waiting[self] = None
        self._deadline_ns = began_ns + IDLE_NS
        if self._counted_bytes and not self._arriving:
            self._uncount()
        if request.keeps_alive:
            self._proceed()
        else:
            self._hang_up()
        self._shared.ration.charge(monotonic_ns() - began_ns)

    def respond_later(self, work: Coroutine[Any, Any, Response]) -> None:
        self._task = self._shared.ration.start(self._await(work))

    def begin_stream(self, headers: bytes) -> None:
        if not self._is_open or self._has_ended:
            self.abort()
            raise asyncio.CancelledError
        self._is_streaming = True
        self._current.keeps_alive &= not self._current.is_old
        framing = b"" if self._current.is_old else b"Transfer-Encoding: chunked\r\n"
        self._transport.write(opening(200, self._current) + headers + framing + b"\r\n")

    async def write(self, data: bytes) -> None:
        if not self._transport.is_closing():
            self._transport.write(self._chunk(data))
        await self._drained.wait()

    def check_timeout(self, now_ns: int) -> None:
        if now_ns > self._deadline_ns and not (self._is_busy and self._drained.is_set()):
            self.abort()

    def drain(self) -> None:
        """Lets a call that has begun be answered."""
        self._is_last = True
        if self._is_streaming or not self._is_busy:
            self.abort()

    def abort(self) -> None:
        self._stop()
        if hasattr(self, "_transport"):
            self._transport.abort()
        self._when_lost()

    def _proceed(self) -> None:
        if self._is_open and not self._is_queued and self._has_work():
            self._is_queued = True
            self._shared.ration.run(self._step)
        self._throttle()

    def _has_work(self) -> bool:
        if self._is_busy or not (self._is_open and self._drained.is_set()):
            return False
        return bool(self._unparsed or self._requests or self._rejection or self._has_ended)

    def _throttle(self) -> None:
        if self._is_open and self._is_paused != bool(self._unparsed) and not self._transport.is_closing():
            self._is_paused = not self._is_paused
            if self._is_paused:
                self._transport.pause_reading()
            else:
                self._transport.resume_reading()

    def _step(self) -> bool:
        try:
            if self._has_work():
                self._work()
        except Exception as error:
            log.error("closing an HTTP connection", exc_info=error)
            self.abort()
        self._is_queued = self._has_work()
        self._throttle()
        return self._is_queued

    def _work(self) -> None:
        if not (self._requests or self._rejection):
            if not self._unparsed:
                return self._hang_up()
            self._parse_slice()
        if self._requests:
            self._current, self._is_busy = self._requests.popleft(), True
            self._shared.waiting.pop(self, None)
            self._shared.application.answer(self._current, self)
        elif self._rejection:
            self._current = Request(b"", {}, 0)
            self.respond(self._rejection)

    def _parse_slice(self) -> None:
        piece, self._unparsed = self._unparsed[:SLICE_BYTES], self._unparsed[SLICE_BYTES:]
        self._unheard_bytes += len(piece)
        try:
            self._parser.feed_data(piece)
            if self._unheard_bytes > MAX_HEAD_BYTES + 2 * SLICE_BYTES:  # The parser gathers a header without limit.
                raise _head_too_large()
        except httptools.HttpParserUpgrade as upgrade:
            self._unparsed = self._restated + piece[upgrade.args[0] :] + self._unparsed
            self._parser = httptools.HttpRequestParser(self)
        except _Rejected as rejected:
            self._rejection = rejected.response
        except httptools.HttpParserError as error:
            cause = error.__context__
            invalid = text_response(400, "not a valid HTTP/1.1 request")
            self._rejection = cause.response if isinstance(cause, _Rejected) else invalid

    def _decline_upgrade(self, request: Request) -> None:
        """Java's client and `curl --http2` ask for one. The parser then skips the body, so it must start again."""
        if request.method == b"CONNECT":
            raise _Rejected(text_response(405, "this port is no proxy", b"Allow: GET, HEAD, POST\r\n"))
        lines = [b"%s: %s\r\n" % pair for pair in request.headers.items() if pair[0] != b"upgrade"]
        self._restated = b"%s %s HTTP/1.%d\r\n%s\r\n" % (
            request.method,
            request.target,
            not request.is_old,
            b"".join(lines),
        )
        request.headers.pop(b"expect", None)

    def _check_body(self, request: Request, size: int) -> None:
        size = max(size, int(request.headers.get(b"content-length", 0)))
        if refusal := self._shared.application.screen(request, size):
            raise _Rejected(refusal)
        if self._shared.buffered_bytes > MAX_BUFFERED_BYTES:
            raise _Rejected(text_response(503, "too many bytes of requests are waiting", b"Retry-After: 1\r\n"))

    async def _await(self, work: Coroutine[Any, Any, Response]) -> None:
        try:
            self.respond(await work)
        except Exception as error:
            log.error("closing an HTTP connection", exc_info=error)
            self.abort()

    def _chunk(self, data: bytes) -> bytes:
        return data if self._current.is_old else b"%x\r\n%s\r\n" % (len(data), data)

    def _hang_up(self) -> None:
        """Closing with input unread would reset the connection, and could lose the response on its way."""
        is_heard = not (self._rejection or self._arriving or self._unparsed)
        self._stop()
        self._shared.waiting[self] = None
        self._deadline_ns = monotonic_ns() + (STALL_NS if self._transport.get_write_buffer_size() else LINGER_NS)
        if is_heard or self._has_ended or not self._transport.can_write_eof():
            self._transport.close()
        else:
            self._transport.resume_reading()
            self._transport.write_eof()

    def _stop(self) -> None:
        self._is_open = self._is_busy = False
        self._unparsed, self._body, self._parser = b"", [], None
        self._requests.clear()
        self._uncount()
        if self._task and self._is_streaming:
            self._task.cancel()

    def _uncount(self) -> None:
        self._shared.buffered_bytes -= self._counted_bytes
        self._counted_bytes = 0


def _head_too_large() -> _Rejected:
    return _Rejected(text_response(431, f"the request's headers are larger than {MAX_HEAD_BYTES} bytes"))
