"""What the daemon asks its child about prices. It imports nothing heavy, since the daemon uses it too."""

import msgspec


class Question(msgspec.Struct, frozen=True):
    """The daemon has checked that the visitor may ask it."""

    values: dict[str, str]
    price_version: int
    file: bytes = b""
    # The terms of the account that it is about, if any.
    group: str = "default"
    wallet_group: str = ""
    negotiated: list[tuple[str, str]] = []
    """Patterns and their ratios. The first that matches applies."""
