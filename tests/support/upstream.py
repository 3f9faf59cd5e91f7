"""A loopback provider of OpenAI-style chat completions, which answers each request as a test has planned.

with running_upstream() as upstream:
    prompt = upstream.plan(Reply(status=500), Reply(usage=CACHED))  # The first attempt fails, the second works.
    ...  # Send `prompt` as the last message to upstream.url, through the gateway under test.
    first, second = upstream.calls(prompt)
"""

import contextlib
import json
import re
import select
import threading
import time
import uuid
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

RECORDINGS = Path(__file__).parents[3] / "shared/data/usage/recorded_usage.jsonl"
STALL_LIMIT_S = 60
PROMPT_FIELDS = ("messages", "input", "prompt", "contents", "query")
STREAM_HEADERS = {"Content-Type": "text/event-stream", "Transfer-Encoding": "chunked"}

PLAIN = {"prompt_tokens": 100, "completion_tokens": 20, "total_tokens": 120}
CACHED = {
    "prompt_tokens": 2000,
    "completion_tokens": 300,
    "total_tokens": 2300,
    "prompt_tokens_details": {"cached_tokens": 1536},
    "completion_tokens_details": {"reasoning_tokens": 256},
}


def recorded_usages(provider="openai", api="chat"):
    """Usage objects that a real provider sent. Skips the test where the recordings are absent."""
    if not RECORDINGS.exists():
        pytest.skip(f"{RECORDINGS} is absent")
    rows = map(json.loads, RECORDINGS.read_text("utf-8").splitlines())
    return [row["usage"] for row in rows if (row["provider"], row["api"]) == (provider, api)]


@dataclass(frozen=True)
class Reply:
    """One answer. A stream has a chunk for each word, then the usage if `stream_options.include_usage` asks."""

    usage: dict | None = field(default_factory=lambda: PLAIN)  # None leaves it out, as some providers do.
    words: tuple = ("One", " two", " three", " four")
    status: int = 200
    verbatim: dict | list | bytes | None = None  # For any other API: its whole answer, or a stream's events.
    # Before this many words have been sent, or before any header if the answer is not a stream:
    stall_after: int | None = None  # wait for `Call.resume`, or for the gateway to hang up
    cut_after: int | None = None  # drop the connection


@dataclass
class Call:
    body: dict
    headers: dict  # Names are in lower case.
    stalled: threading.Event = field(default_factory=threading.Event)
    resume: threading.Event = field(default_factory=threading.Event)
    abandoned: threading.Event = field(default_factory=threading.Event)  # The gateway hung up first.


class Upstream(ThreadingHTTPServer):
    request_queue_size = 512

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self._plans, self._calls = {}, {}
        self.requests = 0  # Of any method, to any path.
        self._arrived = threading.Condition()

    def plan(self, *replies, prompt=None):
        """Returns a new prompt. Requests that end with it get `replies` in turn, the last for ever."""
        prompt = prompt or uuid.uuid4().hex
        self._plans[prompt], self._calls[prompt] = replies or [Reply()], []
        return prompt

    def calls(self, prompt):
        return list(self._calls.get(prompt, []))

    def wait_for_stall(self, prompt, attempt=0):
        with self._arrived:
            assert self._arrived.wait_for(lambda: len(self.calls(prompt)) > attempt, STALL_LIMIT_S)
        call = self.calls(prompt)[attempt]
        assert call.stalled.wait(STALL_LIMIT_S)
        return call

    def reply_to(self, call):
        prompt = _last_text(next(filter(None, map(call.body.get, PROMPT_FIELDS)), None))
        with self._arrived:
            calls = self._calls.setdefault(prompt, [])
            calls.append(call)
            self._arrived.notify_all()
            replies = self._plans.get(prompt, [Reply()])
            return replies[min(len(calls), len(replies)) - 1]


@contextlib.contextmanager
def running_upstream():
    with Upstream() as upstream:
        threading.Thread(target=upstream.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield upstream
        finally:
            upstream.shutdown()


def _last_text(content):
    if isinstance(content, list) and content:
        return _last_text(content[-1])
    if isinstance(content, dict):
        return _last_text(content.get("content") or content.get("parts") or content.get("text"))
    return str(content)


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def handle(self):
        with contextlib.suppress(ConnectionError):
            super().handle()

    def parse_request(self):
        self.server.requests += 1
        return super().parse_request()

    def do_POST(self):
        content = self.rfile.read(int(self.headers["Content-Length"]))
        if self.headers["Content-Type"].startswith("multipart/"):
            body = dict(re.findall(r'name="(\w+)"\r\n\r\n(.*)\r\n', content.decode("latin-1")))
        else:
            body = json.loads(content)
        self.call = Call(body, {name.lower(): value for name, value in self.headers.items()})
        self.reply = self.server.reply_to(self.call)
        self.head = {"id": f"chatcmpl-{uuid.uuid4().hex}", "created": int(time.time()), "model": body.get("model")}
        if self.reply.status != 200:
            self._send_json(self.reply.status, {"error": {"message": "planned failure", "type": "server_error"}})
        elif isinstance(self.reply.verbatim, dict):
            self._send_json(200, self.reply.verbatim)
        elif isinstance(self.reply.verbatim, bytes):
            self._send_headers(200, {"Content-Type": "audio/mpeg", "Content-Length": len(self.reply.verbatim)})
            self.wfile.write(self.reply.verbatim)
        elif self.reply.verbatim:
            self._stream_verbatim()
        elif self.path.endswith("/embeddings"):
            data = [{"object": "embedding", "index": 0, "embedding": [0.5]}]
            self._send_json(200, {"object": "list", "model": body["model"], "data": data, "usage": self.reply.usage})
        elif not self.path.endswith("/chat/completions"):
            self._send_json(404, {"error": {"message": f"no route {self.path}", "type": "invalid_request_error"}})
        elif body.get("stream"):
            self._stream()
        else:
            self._complete()

    def _complete(self):
        for sent in range(len(self.reply.words) + 1):
            self._interrupt(sent)
        message = {"role": "assistant", "content": "".join(self.reply.words)}
        choices = [{"index": 0, "message": message, "finish_reason": "stop"}]
        usage = {"usage": self.reply.usage} if self.reply.usage else {}
        self._send_json(200, {**self.head, "object": "chat.completion", "choices": choices, **usage})

    def _stream(self):
        self._send_headers(200, STREAM_HEADERS)
        for sent, word in enumerate(self.reply.words):
            self._interrupt(sent)
            delta = {"content": word} if sent else {"role": "assistant", "content": word}
            self._send_event(choices=[{"index": 0, "delta": delta, "finish_reason": None}])
        self._interrupt(len(self.reply.words))
        self._send_event(choices=[{"index": 0, "delta": {}, "finish_reason": "stop"}])
        if self.reply.usage and (self.call.body.get("stream_options") or {}).get("include_usage"):
            self._send_event(choices=[], usage=self.reply.usage)
        self._send_chunk(b"data: [DONE]\n\n")
        self._send_chunk(b"")

    def _stream_verbatim(self):
        self._send_headers(200, STREAM_HEADERS)
        for sent, event in enumerate(self.reply.verbatim):
            self._interrupt(sent)
            name = f"event: {event['type']}\n" if "type" in event else ""
            self._send_chunk(f"{name}data: {json.dumps(event)}\n\n".encode())
        self._send_chunk(b"")

    def _interrupt(self, words_sent):
        if words_sent == self.reply.stall_after:
            self._stall()
        if words_sent == self.reply.cut_after:
            raise ConnectionAbortedError

    def _stall(self):
        self.call.stalled.set()
        deadline = time.monotonic() + STALL_LIMIT_S
        while not self.call.resume.is_set() and time.monotonic() < deadline:
            # A client that waits for its answer sends nothing, so a readable socket is a closed one.
            if select.select([self.connection], [], [], 0.01)[0]:
                self.call.abandoned.set()
                raise ConnectionAbortedError

    def _send_json(self, status, document):
        content = json.dumps(document).encode()
        wait = {"Retry-After": 7} if status == 429 else {}
        self._send_headers(status, {"Content-Type": "application/json", "Content-Length": len(content), **wait})
        self.wfile.write(content)

    def _send_headers(self, status, headers):
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()

    def _send_event(self, **fields):
        self._send_chunk(f"data: {json.dumps({**self.head, 'object': 'chat.completion.chunk', **fields})}\n\n".encode())

    def _send_chunk(self, content):
        self.wfile.write(b"%x\r\n%s\r\n" % (len(content), content))
