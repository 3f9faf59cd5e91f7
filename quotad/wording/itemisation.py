"""The lines of a charge."""

from decimal import Decimal
from typing import TYPE_CHECKING, NamedTuple

from quotad.wording.prices import shown
from quotad.wording.values import printable, sign

if TYPE_CHECKING:
    from quotad.v1.itemisation_pb2 import Itemisation, ItemisedLine

_LABELS = {
    "cache_write_1h": "Cache write, 1 hour",
    "per_call": "Calls",
    "per_second": "Seconds",
    "per_megapixel": "Megapixels",
}
# The unit of the quantity, and of the price.
_UNITS = {
    "per_call": ("", "each"),
    "per_second": ("", "each"),
    "per_megapixel": ("", "each"),
    "characters": ("", "/ 1M"),
    "tool": ("calls", "/ 1K"),
}
_TOKEN_UNITS = ("tokens", "/ 1M")


class Worded(NamedTuple):
    title: str
    ratios: str
    rows: list[tuple[str, str, str, str]]
    """A label, a quantity, a price and dollars: for each quantity, then the subtotal, the group ratio and the total."""
    points: tuple[str, str]


def worded(itemisation: "Itemisation") -> Worded:
    rows = [_row(line) for line in itemisation.lines]
    rows += [
        ("Subtotal", "", "", f"{sign()}{itemisation.subtotal_dollars}"),
        ("Negotiated ratio" if itemisation.negotiated else "Group ratio", "", "", f"x {itemisation.group_ratio}"),
        ("Total", "", "", f"{sign()}{itemisation.total_dollars}"),
    ]
    rounding = "" if itemisation.exact_quota == str(itemisation.quota) else f" ({itemisation.exact_quota}, rounded)"
    points = f"{itemisation.quota} point{'s' * (itemisation.quota != 1)}{rounding}"
    return Worded(*_heading(itemisation), rows, ("Quota", points))


def label_of(kind: str) -> str:
    return _LABELS.get(kind, kind.replace("_", " ").capitalize())


def _heading(itemisation: "Itemisation") -> tuple[str, str]:
    about = [
        printable(itemisation.model),
        itemisation.priced_as and f"priced as {printable(itemisation.priced_as)}",
        f"group {printable(itemisation.group)}",
        itemisation.rule and f"rule: {printable(itemisation.rule)}",
    ]
    ratios = [
        f"{name} {shown(ratio)}"
        for name in ("model", "completion", "cache")
        if (ratio := getattr(itemisation, f"{name}_ratio"))
    ]
    ratios.append(f"{'negotiated' if itemisation.negotiated else 'group'} {itemisation.group_ratio}")
    return ", ".join(filter(None, about)), "Ratios: " + ", ".join(ratios)


def _row(line: "ItemisedLine") -> tuple[str, str, str, str]:
    label = label_of(line.kind)
    label += f" {printable(line.name)}" if line.name else ""
    label += f" ({printable(line.model)})" if line.model else ""
    if line.kind == "multiplier":
        return label, "", f"x {line.ratio}", f"= {sign()}{line.dollars}"
    if line.kind == "minimum":
        return label, "", f"up to {sign()}{line.price}", f"{sign()}{line.dollars}"
    unit, per = _UNITS.get(line.kind, _TOKEN_UNITS)
    price = f"x {sign()}{shown(line.price)} {per}" + (
        f" ({sign()}{shown(line.input_price)} x {shown(line.ratio)})" if line.ratio else ""
    )
    return label, f"{Decimal(line.quantity):,f} {unit:6}", price, f"{sign()}{line.dollars}"
