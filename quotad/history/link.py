"""What passes between the daemon and its history child.

The child's standard input carries a line of ChildSettings, then a line of News whenever that changes.
It ends when the daemon does. Its standard output carries the last sequence number that it has
taken in, every second. A query is one connection to history.sock: a Call one way, then an Answer the other, each a
line of JSON.
"""

from typing import Protocol

import msgspec

MAX_LINE_BYTES = 256 << 20


class ChildSettings(msgspec.Struct, frozen=True):
    data: bytes  # Paths need not be UTF-8.
    socket: bytes
    low_priority: bool
    memory_mb: int
    keep_free_mb: int
    store_url: str | None = None
    log_format: str = "text"
    admin_target: str = ""
    durable_sequence: int = 0
    rebuild: bool = False


class News(msgspec.Struct, frozen=True, array_like=True):
    durable_sequence: int
    expired_before_ms: int
    """Receipts from before this time are past the retention period."""


class Call(msgspec.Struct, frozen=True):
    query: str  # The name of the request's message, or of one of the console's questions.
    request: bytes
    scope: str
    durable_sequence: int


class Answer(msgspec.Struct, frozen=True):
    response: bytes = b""
    reason: str = ""  # Of a refusal.
    message: str = ""


class HistoryLink(Protocol):
    """The daemon's end."""

    async def ask(self, query: str, request: bytes, scope: str) -> bytes:
        """The encoded response. Raises Refused."""

    def rebuild(self) -> None: ...


def line_of(value: ChildSettings | News | Call | Answer | int) -> bytes:
    return msgspec.json.encode(value) + b"\n"
