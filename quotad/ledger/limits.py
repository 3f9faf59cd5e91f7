"""The operator's settings for the ledger. They shape decisions only: replay never reads them."""

from dataclasses import dataclass

MINUTE_MS = 60_000
HOUR_MS = 60 * MINUTE_MS


@dataclass(frozen=True)
class Limits:
    default_ttl_ms: int = 10 * MINUTE_MS
    late_commit_ms: int = 24 * HOUR_MS
    charge_id_ms: int = HOUR_MS
    max_reservations: int = 4_000_000
    max_charge_ids: int = 4_000_000
    remembered_settlements: int = 500_000
