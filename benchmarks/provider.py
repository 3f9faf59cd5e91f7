"""A loopback provider of chat completions that costs next to nothing: `python -m benchmarks.provider PORT`.

It writes a word for each token of the request's limit. With `"user": "slow"`, a stream has a pause after each event.
"""

import asyncio
import json
import re
import sys
from typing import Any, cast

import uvloop

INPUT_TOKENS = 100
LONGEST_ANSWER = 2000
PAUSES_S = {"slow": 0.002, "stalled": 3600}
_HEAD = {
    "id": "chatcmpl-C9vBzRkqkQxLp0d2Vq7m1TzYw8HnE",
    "created": 1_800_000_000,
    "system_fingerprint": "fp_560af6e559",
}


def _event(model: str, **fields: Any) -> bytes:
    return _chunk(
        json.dumps({**_HEAD, "object": "chat.completion.chunk", "model": model, **fields}, separators=(",", ":"))
    )


def _chunk(data: str) -> bytes:
    return b"%x\r\ndata: %s\n\n\r\n" % (len(data) + 8, data.encode())


class Provider(asyncio.Protocol):
    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport, self._unread = cast(asyncio.Transport, transport), b""

    def data_received(self, data: bytes) -> None:
        self._unread += data
        head, ended, body = self._unread.partition(b"\r\n\r\n")
        length = re.search(rb"(?i)content-length: (\d+)", head)
        if ended and (len(body) >= int(length[1]) if length else body.endswith(b"0\r\n\r\n")):
            self._unread = b""
            self._answer(json.loads(body[body.index(b"{") : body.rindex(b"}") + 1]))

    def _answer(self, request: dict[str, Any]) -> None:
        model = request["model"]
        words = min(request.get("max_tokens") or request.get("max_completion_tokens") or 20, LONGEST_ANSWER)
        usage = {"prompt_tokens": INPUT_TOKENS, "completion_tokens": words, "total_tokens": INPUT_TOKENS + words}
        if not request.get("stream"):
            choice = {"index": 0, "message": {"role": "assistant", "content": " word" * words}, "finish_reason": "stop"}
            body = json.dumps(
                {**_HEAD, "object": "chat.completion", "model": model, "choices": [choice], "usage": usage}
            )
            head = f"HTTP/1.1 200 OK\r\ncontent-type: application/json\r\ncontent-length: {len(body)}\r\n\r\n"
            return self._transport.write((head + body).encode())
        word = {"index": 0, "delta": {"content": " word"}, "logprobs": None, "finish_reason": None}
        events = [_event(model, choices=[word], usage=None)] * words
        events.append(_event(model, choices=[{"index": 0, "delta": {}, "finish_reason": "stop"}], usage=None))
        if request.get("stream_options", {}).get("include_usage"):
            events.append(_event(model, choices=[], usage=usage))
        events[0] = (
            b"HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\ntransfer-encoding: chunked\r\n\r\n" + events[0]
        )
        events.append(_chunk("[DONE]") + b"0\r\n\r\n")
        if pause_s := PAUSES_S.get(request.get("user", "")):
            self._send_slowly(events[::-1], pause_s)
        else:
            self._transport.write(b"".join(events))

    def _send_slowly(self, unsent: list[bytes], pause_s: float) -> None:
        if unsent and not self._transport.is_closing():
            self._transport.write(unsent.pop())
            asyncio.get_running_loop().call_later(pause_s, self._send_slowly, unsent, pause_s)


async def serve(port: int) -> None:
    server = await asyncio.get_running_loop().create_server(Provider, "127.0.0.1", port, backlog=4096)
    await server.serve_forever()


if __name__ == "__main__":
    uvloop.run(serve(int(sys.argv[1])))
