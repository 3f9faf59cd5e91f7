"""Reads, at the authority, the ids that sidecars issued."""

import hmac

from quotad.journal.v1.journal_pb2 import Receipt, Record
from quotad.ledger.ledger import Ledger
from quotad.ledger.state.fleet import Node
from quotad.ledger.state.id_format import read_node_id


def reservation_sequence(node: Node, id: str) -> int:
    """In the node's journal. 0 unless the node issued the id."""
    parts = read_node_id(id)
    return parts.sequence if parts and hmac.compare_digest(parts.as_reservation(node.key), id) else 0


def receipt_sequence(ledger: Ledger, id: str) -> int:
    """In the authority's journal. 0 unless a node has reported the receipt."""
    parts = read_node_id(id)
    node = ledger.state.fleet.nodes.get(parts.node) if parts and parts.as_receipt() == id else None
    if not (parts and node and node.marks):
        return 0
    wanted = parts.sequence
    low, high = _report_holding(ledger, node.marks[-1][0], wanted)
    while low < high:
        middle = (low + high) // 2
        sequence, receipt = _next_receipt(ledger, middle, high)
        if receipt is None or receipt.origin.sequence > wanted:
            high = middle
        elif receipt.origin.sequence < wanted:
            low = sequence + 1
        else:
            return sequence if receipt.origin.start == parts.start else 0
    return 0


def _report_holding(ledger: Ledger, sequence: int, wanted: int) -> tuple[int, int]:
    """The range of the authority's records for the earliest report that reaches one of the node's."""
    while True:
        link = Record.FromString(ledger.record_at(sequence)).fleet.reported.link
        if link.previous.through < wanted:
            return link.first, sequence
        sequence = link.skip.sequence if link.skip.through >= wanted else link.previous.sequence


def _next_receipt(ledger: Ledger, first: int, until: int) -> tuple[int, Receipt | None]:
    for sequence in range(first, until):
        record = Record.FromString(ledger.record_at(sequence))
        if record.HasField("receipt"):
            return sequence, record.receipt
    return until, None
