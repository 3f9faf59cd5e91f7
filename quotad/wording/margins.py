"""Cost and margin. They come as decimal points, and are empty where unknown."""

from decimal import Decimal
from typing import TYPE_CHECKING

from quotad.constants import QUOTA_PER_DOLLAR
from quotad.pricing.decimals import EXACT, plain, product, six_places
from quotad.wording.values import dollars, sign

if TYPE_CHECKING:
    from quotad.v1.cost_pb2 import Margin

UNKNOWN = "unknown"


def _in_units(points: str) -> Decimal:
    return EXACT.scaleb(product(points, 10**6 // QUOTA_PER_DOLLAR), -6)


def exact_cost(points: str) -> str:
    return plain(_in_units(points))


def plain_cost(points: str) -> str:
    return six_places(_in_units(points)) if points else UNKNOWN


def cost_text(points: str) -> str:
    return f"{Decimal(points):,f} ({sign()}{plain_cost(points)})" if points else UNKNOWN


def share(margin: "Margin") -> str:
    """The margin, as a part of its revenue."""
    known = margin.margin_quota and margin.revenue_quota
    return f"{Decimal(margin.margin_quota) / margin.revenue_quota:.1%}" if known else "-"


def left_out(margin: "Margin") -> str:
    count = margin.unknown_charges
    charges = f"{count:,} charge{'s' * (count != 1)}, worth {dollars(margin.unknown_revenue_quota)},"
    return f"cost and margin leave out {charges} whose cost is unknown." if count else ""
