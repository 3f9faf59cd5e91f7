"""Cost and margin in reports. A cost is stored as whole points and picos, with a version that is 0 if it is unknown."""

from dataclasses import dataclass

from quotad.constants import PICOS_PER_POINT
from quotad.history.recosting import covered_by, new_costs
from quotad.history.view import View, clamped
from quotad.pricing.decimals import points_text
from quotad.v1.cost_pb2 import Margin
from quotad.v1.history_pb2 import RecostRequest, RecostResponse


def margin_of(charges: int, revenue: int, costed: int, costed_revenue: int, picos: int) -> Margin:
    margin = Margin(
        revenue_quota=clamped(costed_revenue),
        unknown_charges=charges - costed,
        unknown_revenue_quota=clamped(revenue - costed_revenue),
    )
    if costed:
        margin.cost_quota = points_text(picos)
        margin.margin_quota = points_text(costed_revenue * PICOS_PER_POINT - picos)
    return margin


@dataclass
class _Tally:
    charges: int = 0
    revenue: int = 0
    costed: int = 0
    costed_revenue: int = 0
    picos: int = 0

    def add(self, revenue: int, picos: int | None) -> None:
        self.charges += 1
        self.revenue += revenue
        if picos is not None:
            self.costed += 1
            self.costed_revenue += revenue
            self.picos += picos

    def margin(self) -> Margin:
        return margin_of(self.charges, self.revenue, self.costed, self.costed_revenue, self.picos)


def preview_recosting(view: View, request: RecostRequest) -> RecostResponse:
    recosting, covered = request.recosting, covered_by(request.recosting)
    if not view.rows("SELECT 1 FROM books WHERE version = ?", [recosting.price_version]):
        raise view.behind(f"price version {recosting.price_version}")
    book = view.database.book(recosting.price_version)
    before, after = _Tally(), _Tally()
    for costs in new_costs(view.cursor, recosting, book, range(1, view.status.sequence + 1)):
        window = covered.also("sequence BETWEEN ? AND ?", min(costs), max(costs))
        for sequence, revenue, version, quota, picos in view.rows(
            f"""SELECT sequence, quota - coalesce(returned, 0), cost_version, cost_quota, cost_picos FROM receipts
            LEFT JOIN (SELECT receipt, sum(quota) AS returned FROM movements WHERE receipt > 0 GROUP BY 1)
            ON receipt = sequence WHERE {window.sql}""",
            window.parameters,
        ):
            before.add(revenue, quota * PICOS_PER_POINT + picos if version else None)
            after.add(revenue, costs[sequence])
    return RecostResponse(charges=before.charges, before=before.margin(), after=after.margin(), status=view.status)
