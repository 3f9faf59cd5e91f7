"""One connection of the native listener, with no socket: headers, gRPC framing, compression and raw HTTP/2.

Nothing may be logged as an error, what is written must be whole frames, and no memory may stay counted afterwards.
"""

import asyncio
import contextlib
import gzip
import logging
import zlib
from functools import cache

from fuzz.choices import SEPARATOR, Choices, random_steps
from fuzz.scene import Scene
from quotad.rpc.auth import TokenAuthenticator
from quotad.rpc.listeners import Service, WireLimits
from quotad.rpc.listeners.native.connection import Connection
from quotad.rpc.listeners.native.server import Server
from quotad.rpc.listeners.standard_methods import StandardMethods
from quotad.rpc.quota_service import quota_handlers

DATA, HEADERS, RST_STREAM, SETTINGS = 0, 1, 3, 4
END_STREAM, END_HEADERS = 1, 4
PREFACE = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"
PATHS = [
    b"/quotad.v1.QuotaService/GetBalance",
    b"/quotad.v1.QuotaService/Quote",
    b"/grpc.health.v1.Health/Check",
    b"/grpc.health.v1.Health/Watch",
    b"/grpc.reflection.v1.ServerReflection/ServerReflectionInfo",
    b"/unknown/%",
]
USUAL = {b":method": b"POST", b":scheme": b"http", b":authority": b"x", b":path": b""}
USUAL |= {b"content-type": b"application/grpc", b"te": b"trailers", b"authorization": b"Bearer shop"}
NAMES = [b"x", b"grpc-encoding", b"grpc-timeout", b"content-length", *USUAL]
WORDS = [SEPARATOR, b"gzip", b"deflate", b"identity", b"99999999H", b"1n", b"application/grpc+proto", b"Bearer "]
# Small, so that short inputs reach them.
LIMITS = WireLimits(message_bytes=2048, header_bytes=512, streams=4, connection_buffer_bytes=16 << 10)
GET_BALANCE = b"\x0a\x03org"


def seeds():
    for path in range(len(PATHS)):
        yield SEPARATOR.join([bytes([0, path, 0]), b"\1\0\1\0" + GET_BALANCE])
        yield SEPARATOR.join([bytes([0, path, 1]) + b"gzip", b"\1\0\1\1" + GET_BALANCE])
        yield SEPARATOR.join([bytes([0, path, 1]) + b"deflate", b"\1\0\1\2" + bytes(3000)])
        yield SEPARATOR.join([bytes([0, path, 2]) + b"5S", b"\2\0\0\0\0\0", b"\2\0\1\0\5" + GET_BALANCE])
    yield from (random_steps(seed, 8, 12) for seed in range(40))


def check(data):
    """Returns what the listener wrote."""
    with contextlib.closing(asyncio.new_event_loop()) as loop:
        return loop.run_until_complete(_converse(data))


@cache
def _ledger():
    """Shared, since the token only reads."""
    return Scene().ledger


async def _converse(data):
    loop, ledger = asyncio.get_running_loop(), _ledger()
    errors = Errors(logging.ERROR)
    loop.set_exception_handler(lambda _, context: errors.emit(context))
    service = Service(quota_handlers(ledger), TokenAuthenticator(ledger.state), loop.call_soon, errors.emit)
    standard = StandardMethods(service)
    await standard.start_serving()
    server = Server(service, standard, LIMITS)
    logging.getLogger("quotad").addHandler(errors)
    try:
        peer = Peer(Connection(server, lambda: None))
        actions = [peer.open, peer.message, peer.data, peer.reset, peer.any_frame, peer.raw, peer.event]
        for choices in map(Choices, data.split(SEPARATOR)):
            choices.pick(actions)(choices)
            await asyncio.sleep(0)
        await _settle()
        peer.connection.connection_lost(None)
        await _settle()
    finally:
        logging.getLogger("quotad").removeHandler(errors)
    assert errors.seen == []
    assert server.buffered_bytes == 0
    assert asyncio.all_tasks() == {asyncio.current_task()}
    assert peer.paused or _is_whole_frames(peer.written)
    return peer.written


async def _settle():
    for _ in range(8):
        await asyncio.sleep(0)


def _is_whole_frames(written):
    at = 0
    while at < len(written):
        at += 9 + int.from_bytes(written[at : at + 3])
    return at == len(written)


def _frame(kind, flags, stream, payload):
    return len(payload).to_bytes(3) + bytes([kind, flags]) + stream.to_bytes(4) + payload


class Errors(logging.Handler):
    def __init__(self, level):
        super().__init__(level)
        self.seen = []

    def emit(self, record):
        self.seen.append(self.format(record) if isinstance(record, logging.LogRecord) else record)


class Peer(asyncio.Transport):
    """The client, and the transport that the connection writes to."""

    def __init__(self, connection):
        super().__init__()
        self.connection, self.written, self.streams, self.paused = connection, bytearray(), 0, False
        connection.connection_made(self)
        connection.data_received(PREFACE + _frame(SETTINGS, 0, 0, b""))

    def open(self, choices):
        headers = USUAL | {b":path": choices.pick(PATHS)} | {choices.pick(NAMES): choices.rest()[:126]}
        block = b"".join(bytes([0, len(name)]) + name + bytes([len(value)]) + value for name, value in headers.items())
        self.streams += 1
        self.connection.data_received(_frame(HEADERS, END_HEADERS, 2 * self.streams - 1, block))

    def message(self, choices):
        stream, flags, packing = self._stream(choices), choices.below(2), choices.below(3)
        body = (bytes, gzip.compress, zlib.compress)[packing](choices.rest())
        prefixed = bytes([bool(packing)]) + len(body).to_bytes(4) + body
        self.connection.data_received(_frame(DATA, flags, stream, prefixed))

    def data(self, choices):
        stream = self._stream(choices)
        self.connection.data_received(_frame(DATA, choices.below(2) * END_STREAM, stream, choices.rest()))

    def reset(self, choices):
        self.connection.data_received(_frame(RST_STREAM, 0, self._stream(choices), bytes(4)))

    def any_frame(self, choices):
        stream = self._stream(choices) * choices.below(2)
        self.connection.data_received(_frame(choices.below(11), choices.below(256), stream, choices.rest()))

    def raw(self, choices):
        self.connection.data_received(choices.rest() or b"\0")

    def event(self, choices):
        choices.pick([self.connection.check_timeouts, self._toggle_writing, self.connection.drain])()

    def _toggle_writing(self):
        self.paused = not self.paused
        (self.connection.pause_writing if self.paused else self.connection.resume_writing)()

    def _stream(self, choices):
        return max(1, 2 * (self.streams - choices.below(4)) - 1)

    def write(self, data):
        self.written += data

    def is_closing(self):
        return False

    def can_write_eof(self):
        return True

    def get_write_buffer_size(self):
        return 0

    def _ignore(self, *arguments):
        """There is no socket to tell."""

    set_write_buffer_limits = pause_reading = resume_reading = write_eof = close = abort = _ignore
