"""Reads, at the authority, the ids that sidecars issued. ids.pyx describes their form."""

import hmac
import re

from quotad.journal.v1.journal_pb2 import Receipt, Record
from quotad.ledger.fleet import Node
from quotad.ledger.ledger import Ledger
from quotad.ledger.state import reservation_tag

NODE_ID = re.compile(r"(([0-9a-f]{8})-([0-9a-f]{16})-([1-9a-f][0-9a-f]{0,13}))(?:-([0-9a-f]{16}))?")


def reservation_sequence(node: Node, id: str) -> int:
    """In the node's journal. 0 unless the node issued the id."""
    match = NODE_ID.fullmatch(id)
    if not (match and match[5]):
        return 0
    tag = reservation_tag(node.key, match[1].encode())
    return int(match[4], 16) if hmac.compare_digest(f"{tag:016x}", match[5]) else 0


def receipt_sequence(ledger: Ledger, id: str) -> int:
    """In the authority's journal. 0 unless a node has reported the receipt."""
    match = NODE_ID.fullmatch(id)
    node = ledger.state.fleet.nodes.get(int(match[2], 16)) if match and not match[5] else None
    if not (match and node and node.marks):
        return 0
    wanted = int(match[4], 16)
    low, high = _report_holding(ledger, node.marks[-1][0], wanted)
    while low < high:
        middle = (low + high) // 2
        sequence, receipt = _next_receipt(ledger, middle, high)
        if receipt is None or receipt.origin.sequence > wanted:
            high = middle
        elif receipt.origin.sequence < wanted:
            low = sequence + 1
        else:
            return sequence if receipt.origin.start == int(match[3], 16) else 0
    return 0


def _report_holding(ledger: Ledger, sequence: int, wanted: int) -> tuple[int, int]:
    """The range of the authority's records for the earliest report that reaches one of the node's."""
    while True:
        link = Record.FromString(ledger.recall(sequence)).fleet.reported.link
        if link.previous.through < wanted:
            return link.first, sequence
        sequence = link.skip.sequence if link.skip.through >= wanted else link.previous.sequence


def _next_receipt(ledger: Ledger, first: int, until: int) -> tuple[int, Receipt | None]:
    for sequence in range(first, until):
        record = Record.FromString(ledger.recall(sequence))
        if record.HasField("receipt"):
            return sequence, record.receipt
    return until, None
