"""What `quotad serve` is told."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from quotad.currency import Exchange
from quotad.ledger.limits import Limits

DEFAULT_HTTP = "127.0.0.1:8050"


@dataclass(frozen=True)
class HttpSettings:
    address: str | None = None
    """None for the default, or "off"."""
    public_pricing: bool = False
    with_quota: bool = True
    with_admin_writes: bool = False


@dataclass(frozen=True)
class UpstreamSettings:
    """What makes the daemon a sidecar."""

    addresses: tuple[str, ...]
    token_file: Path
    node_name: str
    drain_ms: int
    ca: Path | None = None
    cert: Path | None = None
    key: Path | None = None
    plaintext: bool = False


@dataclass(frozen=True)
class StoreSettings:
    """What puts the journal in PostgreSQL."""

    url: str = field(repr=False)
    takeover_ms: int
    accept_async_replicas: bool
    accept_fsync_off: bool = False


@dataclass(frozen=True)
class Settings:
    data: Path
    listen: str = "127.0.0.1:50051"
    listener: Literal["auto", "native", "grpcio"] = "auto"
    prices: Path | None = None
    limits: Limits = field(default_factory=Limits)
    snapshot_every: int = 4_000_000
    exchange: Exchange = field(default_factory=Exchange)
    tls_cert: Path | None = None
    tls_key: Path | None = None
    tls_client_ca: Path | None = None
    allow_plaintext: bool = False
    admin_listen: str | None = None
    http: HttpSettings = field(default_factory=HttpSettings)
    log_format: Literal["text", "json"] = "text"
    history: Literal["on", "off", "eager"] = "on"
    history_memory_mb: int = 512
    min_free_mb: int = 128
    retain_ms: int = 0
    """0 keeps every record."""
    lease_ms: int = 60_000
    store: StoreSettings | None = None


class StartError(Exception):
    """The daemon cannot start. The message says why."""
