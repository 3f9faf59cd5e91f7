"""Prints an itemised charge for the terminal."""

from decimal import Decimal
from typing import TYPE_CHECKING

from quotad.cli._output import printable

if TYPE_CHECKING:
    from quotad.v1.itemisation_pb2 import Itemisation, ItemisedLine

_LABELS = {"cache_write_1h": "Cache write, 1 hour", "per_call": "Calls", "per_second": "Seconds"}
# The unit of the quantity, and of the price.
_UNITS = {"per_call": ("", "each"), "per_second": ("", "each"), "tool": ("calls", "/ 1K")}
_TOKEN_UNITS = ("tokens", "/ 1M")


def render_itemisation(itemisation: "Itemisation") -> str:
    """A heading, a line for each quantity, then the group ratio, the total and the points."""
    rows = [_row(line) for line in itemisation.lines]
    rows += [
        ("Subtotal", "", "", f"${itemisation.subtotal_dollars}"),
        ("Group ratio", "", "", f"x {itemisation.group_ratio}"),
        ("Total", "", "", f"${itemisation.total_dollars}"),
    ]
    label, quantity, price, dollars = (max(len(row[column]) for row in rows) for column in range(4))
    lines = [f"  {a:<{label}}  {b:>{quantity}}  {c:<{price}}  {d:>{dollars}}" for a, b, c, d in rows]
    rounding = "" if itemisation.exact_quota == str(itemisation.quota) else f" ({itemisation.exact_quota}, rounded)"
    points = f"  {'Quota':<{label}}  {itemisation.quota} point{'s' * (itemisation.quota != 1)}{rounding}"
    return "\n".join([*_heading(itemisation), *lines, points])


def _heading(itemisation: "Itemisation") -> list[str]:
    about = [
        printable(itemisation.model),
        itemisation.priced_as and f"priced as {printable(itemisation.priced_as)}",
        f"group {printable(itemisation.group)}",
        itemisation.rule and f"rule: {printable(itemisation.rule)}",
    ]
    ratios = [
        f"{name} {ratio}"
        for name in ("model", "completion", "cache")
        if (ratio := getattr(itemisation, f"{name}_ratio"))
    ]
    return [", ".join(filter(None, about)), "  Ratios: " + ", ".join([*ratios, f"group {itemisation.group_ratio}"])]


def _row(line: "ItemisedLine") -> tuple[str, str, str, str]:
    label = _LABELS.get(line.kind, line.kind.replace("_", " ").capitalize())
    label += f" {printable(line.name)}" if line.name else ""
    label += f" ({printable(line.model)})" if line.model else ""
    if line.kind == "multiplier":
        return label, "", f"x {line.ratio}", f"= ${line.dollars}"
    unit, per = _UNITS.get(line.kind, _TOKEN_UNITS)
    price = f"x ${line.price} {per}" + (f" (${line.input_price} x {line.ratio})" if line.ratio else "")
    return label, f"{Decimal(line.quantity):,f} {unit:6}", price, f"${line.dollars}"
