"""An HTTP/2 client that sends exactly the frames that a test asks for."""

import contextlib
import socket
from collections import defaultdict
from dataclasses import dataclass, field

import h2.config
import h2.connection
import h2.events
from h2.settings import SettingCodes
from hyperframe.frame import Frame

from tests.wire.harness import BEARER, ECHO, WAIT_S


def prefixed(message, compressed=0):
    return bytes([compressed]) + len(message).to_bytes(4) + message


def dial(address):
    host, port = address.rsplit(":", 1)
    connection = socket.create_connection((host, int(port)), timeout=WAIT_S)
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return connection


def wait_until_closed(connection):
    with contextlib.suppress(ConnectionResetError):
        while connection.recv(1 << 20):
            pass


@dataclass
class Answer:
    header_blocks: list = field(default_factory=list)
    body: bytes = b""
    ended: bool = False
    reset: int | None = None

    @property
    def status(self):
        return int(self.header_blocks[-1]["grpc-status"])


class RawClient:
    def __init__(self, address, window=1 << 30):
        self.socket = dial(address)
        self.h2 = h2.connection.H2Connection(h2.config.H2Configuration(header_encoding="ascii"))
        self.answers = defaultdict(Answer)
        self.pongs = 0
        self.goaway = None
        self.h2.initiate_connection()
        self.h2.update_settings({SettingCodes.INITIAL_WINDOW_SIZE: window})
        self.h2.increment_flow_control_window(1 << 30)
        self.round_trip()

    def open(self, path=ECHO, headers=None, end=False):
        """A header given as None is left out."""
        stream_id = self.h2.get_next_available_stream_id()
        usual = {":method": "POST", ":scheme": "http", ":authority": "localhost", ":path": path}
        usual |= {"content-type": "application/grpc", "te": "trailers", "authorization": BEARER}
        chosen = [(name, value) for name, value in (usual | (headers or {})).items() if value is not None]
        self.h2.send_headers(stream_id, chosen, end_stream=end)
        return stream_id

    def queue(self, body, path=ECHO, headers=None, end=True):
        stream_id = self.open(path, headers)
        for start in range(0, len(body), 16384):
            self.h2.send_data(stream_id, body[start : start + 16384])
        if end:
            self.h2.end_stream(stream_id)
        return stream_id

    def call(self, body, path=ECHO, headers=None):
        return self.answer(self.queue(body, path, headers))

    def answer(self, stream_id):
        answer = self.answers[stream_id]
        self.wait_for(lambda: answer.ended or answer.reset is not None)
        return answer

    def round_trip(self):
        """Returns once the server has read everything sent so far."""
        expected = self.pongs + 1
        self.h2.ping(bytes(8))
        self.wait_for(lambda: self.pongs == expected)

    def send(self):
        self.socket.sendall(self.h2.data_to_send())

    def wait_for(self, condition):
        self.send()
        while not condition():
            data = self.socket.recv(1 << 20)
            if not data:
                raise ConnectionResetError
            for event in self.h2.receive_data(data):
                self._note(event)
            self.send()

    def _note(self, event):
        match event:
            case h2.events.ResponseReceived() | h2.events.TrailersReceived():
                self.answers[event.stream_id].header_blocks.append(dict(event.headers))
            case h2.events.DataReceived():
                self.answers[event.stream_id].body += event.data
            case h2.events.StreamEnded():
                self.answers[event.stream_id].ended = True
            case h2.events.StreamReset():
                self.answers[event.stream_id].reset = event.error_code
            case h2.events.PingAckReceived():
                self.pongs += 1
            case h2.events.ConnectionTerminated():
                self.goaway = event.error_code

    def next_frame(self):
        """Bypasses h2, which accepts nothing after a GOAWAY. None at the end of the connection."""
        if not (header := self.socket.recv(9, socket.MSG_WAITALL)):
            return None
        frame, size = Frame.parse_frame_header(memoryview(header))
        frame.parse_body(memoryview(self.socket.recv(size, socket.MSG_WAITALL) if size else b""))
        return frame
