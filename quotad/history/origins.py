"""The ids that callers saw at a sidecar, put together again from what the authority's journal has of them."""

from collections.abc import Sequence

from quotad.history.conditions import Where, among
from quotad.history.view import View
from quotad.ledger.state.id_format import NodeId, read_node_id


def receipt_id_at_node(node: int, start: int, sequence: int) -> str:
    return NodeId(node, start % 2**64, sequence).as_receipt()  # A start is stored signed.


def receipt_ids_at_nodes(view: View, sequences: Sequence[int]) -> dict[int, str]:
    """For those of the receipts that a sidecar made."""
    columns, where = "sequence, origin_node, origin_start, origin_sequence", among("sequence", sequences)
    rows = view.rows(f"SELECT {columns} FROM receipts WHERE origin_node > 0 AND {where.sql}") if sequences else []
    return {sequence: receipt_id_at_node(*origin) for sequence, *origin in rows}


class NodeIds:
    def __init__(self, view: View) -> None:
        self._keys: dict[int, bytes] = dict(view.rows("SELECT number, max(key) FROM nodes GROUP BY 1"))
        self._starts: dict[int, list[tuple[int, int]]] = {}
        for node, start, through in view.rows("FROM node_starts ORDER BY through"):
            self._starts.setdefault(node, []).append((start, through))

    def reservation_id(self, node: int, sequence: int, settled_in: int | None = None) -> str:
        """A reservation may be from an earlier start than its receipt. Empty if its start is not known."""
        start = next((start for start, through in self._starts.get(node, ()) if through >= sequence), settled_in)
        return "" if start is None else self.tagged(NodeId(node, start % 2**64, sequence))

    def tagged(self, id: NodeId) -> str:
        return id.as_reservation(self._keys[id.node]) if id.node in self._keys else ""


def adopted_ids(view: View, reservations: Sequence[int]) -> dict[int, str]:
    """For those of the authority's reservations that it took over from a retired sidecar."""
    rows = view.rows(f"FROM adoptions WHERE {among('reservation', reservations).sql}") if reservations else []
    if not rows:
        return {}
    node_ids = NodeIds(view)
    return {reservation: node_ids.reservation_id(node, sequence) for reservation, node, sequence in rows}


def node_readings_of(view: View, id: str) -> list[Where]:
    """The conditions on `receipts` for an id, if a sidecar could have issued it."""
    if not (parts := read_node_id(id)):
        return []
    node, sequence = parts.node, parts.sequence
    if parts.as_receipt() == id:
        start = int.from_bytes(parts.start.to_bytes(8), signed=True)
        return [Where("origin_node = ? AND origin_start = ? AND origin_sequence = ?", (node, start, sequence))]
    if NodeIds(view).tagged(parts) != id:
        return []
    reported = "origin_node = ? AND origin_reservation = ?"
    adopted = f"reservation IN (SELECT reservation FROM adoptions WHERE {reported})"
    return [Where(reported, (node, sequence)), Where(adopted, (node, sequence))]
