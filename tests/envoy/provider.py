"""A loopback provider of any API, which gives each request the answer that its test has queued."""

import contextlib
import json
import queue
import select
import threading
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

STALL = object()  # Until `resume`, or until the gateway hangs up.
CUT = object()


@dataclass
class Received:
    path: str
    headers: dict
    body: bytes

    @property
    def json(self):
        return json.loads(self.body)


class Provider(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.reset()

    def reset(self):
        self.answers, self.received = queue.SimpleQueue(), []
        self.stalled, self.resume = threading.Event(), threading.Event()

    def answer(self, *pieces, status=200, content_type="application/json", headers=()):
        """Each piece is written by itself."""
        sent = {"Content-Type": content_type, **dict(headers)}
        self.answers.put((status, sent, [json.dumps(p).encode() if type(p) is dict else p for p in pieces]))

    def stream(self, *pieces):
        self.answer(*pieces, content_type="text/event-stream")


@contextlib.contextmanager
def running_provider():
    with Provider() as provider:
        threading.Thread(target=provider.serve_forever, args=(0.02,), daemon=True).start()
        yield provider
        provider.shutdown()


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def handle(self):
        with contextlib.suppress(ConnectionError):
            super().handle()

    def do_POST(self):
        headers = {name.lower(): value for name, value in self.headers.items()}
        self.server.received.append(Received(self.path, headers, self._body()))
        status, sent, pieces = self.server.answers.get_nowait()
        started = False
        for piece in [*pieces, b""]:
            if piece is CUT:
                raise ConnectionAbortedError
            if piece is STALL:
                self._stall()
                continue
            if not started:
                started = True
                self.send_response(status)
                for name, value in sent.items():
                    self.send_header(name, value)
                self.send_header("Transfer-Encoding", "chunked")
                self.end_headers()
            self.wfile.write(b"%x\r\n%s\r\n" % (len(piece), piece))

    do_GET = do_POST

    def _body(self):
        if "Transfer-Encoding" not in self.headers:
            return self.rfile.read(int(self.headers.get("Content-Length", 0)))
        pieces = []
        while piece := self.rfile.read(int(self.rfile.readline(), 16) + 2)[:-2]:
            pieces.append(piece)
        return b"".join(pieces)

    def _stall(self):
        self.server.stalled.set()
        resume = self.server.resume
        while not resume.is_set():
            if select.select([self.connection], [], [], 0.01)[0]:
                raise ConnectionAbortedError
