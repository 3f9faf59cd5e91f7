"""What the daemon tells the console. It imports nothing heavy, since the daemon uses it too."""

import base64
from typing import Self

import msgspec

VISITOR_HEADER = "Quotad-Visitor"


class ConsoleSettings(msgspec.Struct, frozen=True):
    socket: bytes
    viewer_target: str
    admin_target: str
    public_pricing: bool


class Visitor(msgspec.Struct, frozen=True):
    """Who is asking. The daemon checks the token anew for each request."""

    price_version: int
    name: str = ""
    """Of a live viewer or admin token. Empty for anyone else."""
    scope: str = ""
    authorization: str = ""
    has_other_role: bool = False

    def to_header(self) -> str:
        return base64.b64encode(msgspec.json.encode(self)).decode()

    @classmethod
    def from_header(cls, header: str) -> Self:
        return msgspec.json.decode(base64.b64decode(header), type=cls)
