"""What a report can add up. Its queries select the {keys} from `chosen`, and `returns` has the refunds so far."""

from collections.abc import Sequence
from typing import NamedTuple

from quotad.constants import PICOS_PER_POINT
from quotad.history.margins import margin_of
from quotad.history.view import View, bounded
from quotad.pricing.kinds import TOKEN_TOTALS
from quotad.v1.history_pb2 import UsageTotals

_TOKEN_SUMS = ", ".join(
    " + ".join(f"sum({column})" for column in columns) + f" AS {name}" for name, columns in TOKEN_TOTALS.items()
)
_FOR_MARGIN = ("costed_charges", "costed_quota", "costed_refunds", "cost_quota", "cost_picos")


class Measure(NamedTuple):
    table: str
    sums: str
    totals: tuple[str, ...]
    largest_by: str
    top_by: str


CHARGES = Measure(
    "receipts",
    f"""
    SELECT {{keys}} count(*) AS charges, sum(quota) AS charged_quota, sum(cache_saved_quota) AS cache_saved_quota,
        {_TOKEN_SUMS}, sum(cost_quota) AS cost_quota, sum(cost_picos) AS cost_picos,
        count(*) FILTER (cost_version > 0) AS costed_charges, sum(quota) FILTER (cost_version > 0) AS costed_quota
    FROM chosen GROUP BY ALL
    UNION ALL BY NAME
    SELECT {{keys}} sum(returned) AS refunded_quota, sum(returned) FILTER (cost_version > 0) AS costed_refunds
    FROM chosen JOIN returns ON receipt = sequence GROUP BY ALL
    """,
    ("charges", "charged_quota", "refunded_quota", "cache_saved_quota", *TOKEN_TOTALS, *_FOR_MARGIN),
    "charged_quota",
    "charged_quota - refunded_quota",
)
AT_RISK = Measure(
    "expiries",
    """
    SELECT {keys} count(*) AS unsettled_holds, sum(quota) AS unsettled_quota
    FROM chosen ANTI JOIN (FROM recoveries WHERE sequence <= {through:d}) later
        ON later.origin_node = chosen.origin_node AND later.reservation = chosen.reservation
        AND later.sequence >= chosen.sequence
    GROUP BY ALL
    """,
    ("unsettled_holds", "unsettled_quota"),
    "unsettled_quota",
    "unsettled_quota",
)


def totals_of(view: View, measure: Measure, row: Sequence[int]) -> UsageTotals:
    sums = dict(zip(measure.totals, row, strict=True))
    if measure is not CHARGES:
        return UsageTotals(**bounded(sums))
    costed, costed_quota, costed_refunds, cost_quota, cost_picos = map(sums.pop, _FOR_MARGIN)
    revenue, picos = sums["charged_quota"] - sums["refunded_quota"], cost_quota * PICOS_PER_POINT + cost_picos
    margin = None if view.scope else margin_of(sums["charges"], revenue, costed, costed_quota - costed_refunds, picos)
    return UsageTotals(**bounded(sums), margin=margin)
