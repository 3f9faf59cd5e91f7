"""Prints an itemised charge for the terminal."""

from typing import TYPE_CHECKING

from quotad.wording.itemisation import worded

if TYPE_CHECKING:
    from quotad.v1.itemisation_pb2 import Itemisation


def render_itemisation(itemisation: "Itemisation") -> str:
    title, ratios, rows, (points_label, points) = worded(itemisation)
    label, quantity, price, dollars = (max(len(row[column]) for row in rows) for column in range(4))
    lines = [f"  {a:<{label}}  {b:>{quantity}}  {c:<{price}}  {d:>{dollars}}" for a, b, c, d in rows]
    return "\n".join([title, f"  {ratios}", *lines, f"  {points_label:<{label}}  {points}"])
