"""A sidecar's ids as text, for those that have no State of that node. ids.pyx describes the form."""

import re
from typing import NamedTuple

from quotad.ledger.state.state import reservation_tag

_ID = re.compile(r"([0-9a-f]{8})-([0-9a-f]{16})-([1-9a-f][0-9a-f]{0,13})(-[0-9a-f]{16})?")


class NodeId(NamedTuple):
    node: int
    start: int
    sequence: int

    def as_receipt(self) -> str:
        return f"{node_text(self.node)}-{self.start:016x}-{self.sequence:x}"

    def as_reservation(self, key: bytes) -> str:
        untagged = self.as_receipt()
        return f"{untagged}-{reservation_tag(key, untagged.encode()):016x}"


def read_node_id(text: str) -> NodeId | None:
    """Unchecked: compare the text with what the result writes."""
    match = _ID.fullmatch(text)
    return NodeId(*(int(part, 16) for part in match.groups()[:3])) if match else None


def node_text(node: int) -> str:
    return f"{node:08x}"
