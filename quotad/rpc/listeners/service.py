"""What a listener is given, and what it offers."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Protocol

from quotad.rpc.handler import Authenticator, Handler


@dataclass(frozen=True)
class Service:
    handlers: Mapping[str, Handler]
    """By path: "/quotad.v1.QuotaService/Reserve"."""
    authenticator: Authenticator
    after_sync: Callable[[Callable[[], None]], None]
    """Calls back, in order and in a later turn of the loop, once everything decided so far is on disk."""
    fail: Callable[[BaseException], None]
    """Takes an exception that escaped a handler: a broken invariant."""
    serving: bool = True
    """What health says at first."""


@dataclass(frozen=True)
class WireLimits:
    """docs/reference/grpc.md says what happens at each."""

    message_bytes: int = 4 << 20
    header_bytes: int = 16 << 10
    streams: int = 256
    connections: int = 4096
    connection_buffer_bytes: int = 64 << 20
    total_buffer_bytes: int = 256 << 20
    handshake_s: float = 10
    stall_s: float = 30
    idle_s: float = 900
    drain_s: float = 5
    turn_s: float = 0.001
    backlog_s: float = 0.1


class Listener(Protocol):
    kind: str
    """Which listener this is: "native" or "grpcio"."""
    address: str
    """With the real port, if 0 was asked for."""

    async def set_serving(self, serving: bool) -> None:
        """Changes what health says, and nothing else."""

    async def close(self) -> None:
        """Turns health to NOT_SERVING, then lets calls finish for at most `WireLimits.drain_s`."""
