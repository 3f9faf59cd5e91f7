"""POSTs to one URL, on a connection that it keeps while deliveries follow one another. It follows no redirect."""

import asyncio
import ssl
from collections.abc import Mapping
from functools import cache
from urllib.parse import urlsplit

import httptools

TIMEOUT_S = 15
READ_BYTES = 4 << 10
MAX_RESPONSE_BYTES = 64 << 10


class Undelivered(Exception):
    """The message says why, and never holds the URL's path."""


class Receiver:
    def __init__(self, url: str) -> None:
        self._url = urlsplit(url)
        self._streams: tuple[asyncio.StreamReader, asyncio.StreamWriter] | None = None

    async def post(self, headers: Mapping[str, str], payload: bytes) -> None:
        url, response = self._url, _Response()
        lines = [f"POST {url.path or '/'}{'?' * bool(url.query)}{url.query} HTTP/1.1", f"Host: {url.netloc}"]
        lines += ["User-Agent: quotad", "Content-Type: application/json", f"Content-Length: {len(payload)}"]
        lines += [f"{name}: {value}" for name, value in headers.items()]
        problem = "it sent no response"
        try:
            async with asyncio.timeout(TIMEOUT_S):
                reader, writer = await self._connect()
                writer.write("\r\n".join([*lines, "", ""]).encode() + payload)
                await response.read(reader)
        except TimeoutError:
            problem = f"no response within {TIMEOUT_S} s"
        except (OSError, httptools.HttpParserError, httptools.HttpParserUpgrade) as error:
            problem = f"{type(error).__name__}: {error}"
        if not (response.is_complete and response.keeps_alive):
            self.close()
        if not 200 <= response.status < 300:
            self.close()
            raise Undelivered(f"it answered {response.status}" if response.status else problem)

    def close(self) -> None:
        if self._streams:
            self._streams[1].transport.abort()
            self._streams = None

    async def _connect(self) -> tuple[asyncio.StreamReader, asyncio.StreamWriter]:
        if self._streams is None or self._streams[0].at_eof():
            self.close()
            context = await asyncio.to_thread(_tls_context) if self._url.scheme == "https" else None
            port = self._url.port or (443 if context else 80)
            self._streams = await asyncio.open_connection(self._url.hostname, port, ssl=context)
        return self._streams


@cache
def _tls_context() -> ssl.SSLContext:
    return ssl.create_default_context()


class _Response:
    """Only the status matters. The body is read so that the connection can be used again."""

    def __init__(self) -> None:
        self.status = 0
        self.is_complete = self.keeps_alive = False
        self._parser = httptools.HttpResponseParser(self)

    async def read(self, reader: asyncio.StreamReader) -> None:
        size = 0
        while size < MAX_RESPONSE_BYTES and self._is_worth_reading() and (data := await reader.read(READ_BYTES)):
            self._parser.feed_data(data)
            size += len(data)

    def on_headers_complete(self) -> None:
        if (status := self._parser.get_status_code()) >= 200:
            self.status, self.keeps_alive = status, self._parser.should_keep_alive()

    def on_message_complete(self) -> None:
        self.is_complete = bool(self.status)

    def _is_worth_reading(self) -> bool:
        return not self.status or (self.keeps_alive and not self.is_complete)
