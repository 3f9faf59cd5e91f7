"""What the daemon tells its housekeeping child, as JSON on standard input."""

import msgspec

EVERYTHING = 2**62


class Orders(msgspec.Struct, frozen=True):
    deletable_through: int = EVERYTHING
    """No later record is deleted, even if it has been archived."""
    expired_before_ms: int = 0
    """Records from before this time are past the retention period. 0 keeps them all."""
    expirable_through: int = EVERYTHING
    """No later record is taken for past the retention period."""
    keep_free_bytes: int = 0


class ChildOrders(msgspec.Struct, frozen=True):
    data: bytes  # Paths need not be UTF-8.
    store_url: str | None
    log_format: str
    orders: Orders
