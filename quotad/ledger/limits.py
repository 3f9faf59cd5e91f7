"""The operator's settings for the ledger. They shape decisions only: replay never reads them."""

from dataclasses import dataclass

MINUTE_MS = 60_000
HOUR_MS = 60 * MINUTE_MS


@dataclass(frozen=True)
class Limits:
    default_ttl_ms: int = 10 * MINUTE_MS
    late_commit_ms: int = 24 * HOUR_MS
    charge_id_ms: int = HOUR_MS
    session_idle_ms: int = 24 * HOUR_MS
    max_memory_mb: int = 2048
    max_reservations: int | None = None
    max_charge_ids: int | None = None
    remembered_settlements: int = 500_000
    clock_jump_ms: int = 0
    """A longer step between calls is a jump. 0 believes every time, as suits a caller that does not tend the ledger."""
