"""Reads credits, debits, grants, refunds, corrections and expiries."""

from quotad.history.conditions import Where
from quotad.history.origins import receipt_ids_at_nodes
from quotad.history.view import View
from quotad.v1.history_pb2 import Movement


def read_movements(view: View, where: Where, limit: int, skipped: int = 0) -> list[Movement]:
    """Oldest first. A refund comes before the expiry that it causes."""
    rows = view.rows(
        f"FROM movements WHERE {where.sql} ORDER BY sequence, kind = 'expiry' LIMIT ? OFFSET ?",
        [*where.parameters, limit, skipped],
    )
    names = view.names([row[2] for row in rows]) if rows else {}
    at_nodes = receipt_ids_at_nodes(view, [row[7] for row in rows if row[7]])
    movements = []
    for sequence, time_ms, account, quota, kind, id, reason, receipt, price_version, paid in rows:
        movement = Movement(
            sequence=sequence,
            account=names[account],
            kind=kind,
            quota=quota,
            id=id,
            reason=reason,
            receipt_id=(at_nodes.get(receipt) or view.database.ids.receipt_id(receipt)) if receipt else "",
            price_version=price_version,
        )
        if paid:
            movement.paid.ParseFromString(paid)
        movement.time.FromMilliseconds(time_ms)
        movements.append(movement)
    return movements
