"""What `quotad serve` is told."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from quotad.ledger.limits import Limits


@dataclass(frozen=True)
class Settings:
    data: Path
    listen: str = "127.0.0.1:50051"
    listener: Literal["auto", "native", "grpcio"] = "auto"
    prices: Path | None = None
    limits: Limits = field(default_factory=Limits)
    snapshot_every: int = 4_000_000
    tls_cert: Path | None = None
    tls_key: Path | None = None
    tls_client_ca: Path | None = None
    allow_plaintext: bool = False
    admin_listen: str | None = None
    history: Literal["on", "off", "eager"] = "on"
    history_memory_mb: int = 512
    min_free_mb: int = 128


class StartError(Exception):
    """The daemon cannot start. The message says why."""
