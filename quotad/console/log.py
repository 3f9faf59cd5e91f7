"""The log page: receipts, and one in full."""

from quotad.console.visit import Json, Visit, lag_notice
from quotad.refusals import invalid
from quotad.v1.history_pb2 import ChargeFilter, ChargeReceipt, FindReceiptsRequest, ListReceiptsRequest
from quotad.wording.filters import FilterError, read_filter
from quotad.wording.itemisation import worded
from quotad.wording.receipts import facts_of, row_of
from quotad.wording.values import aligned_dollars, printable

PAGE_SIZE = 50
_COLUMNS = ("time", "account", "model", "group", "input", "cached", "output", "quota", "dollars", "id", "remarks")


async def page(visit: Visit) -> Json:
    if visit.text("id"):
        found = await visit.call(
            "FindReceipts", FindReceiptsRequest(id=visit.text("id"), account=visit.text("account"))
        )
        more = "More charges have this request id: name an account." * found.truncated
        return {"rows": list(map(_row, found.receipts)), "next_page": "", "notice": more or lag_notice(found.status)}
    request = ListReceiptsRequest(filter=_filter(visit), page_size=PAGE_SIZE, page_token=visit.text("page"))
    listed = await visit.call("ListReceipts", request)
    rows = list(map(_row, listed.receipts))
    return {"rows": rows, "next_page": listed.next_page_token, "notice": lag_notice(listed.status)}


async def receipt(visit: Visit) -> Json:
    found = await visit.call("FindReceipts", FindReceiptsRequest(id=visit.text("id")))
    # A caller may have used this receipt's id as a request id.
    charge = max(found.receipts, key=lambda charge: charge.receipt_id == visit.text("id"))
    return {
        "facts": [(name, printable(value)) for name, value in [("Receipt", charge.receipt_id), *facts_of(charge)]],
        "itemisation": worded(charge.itemisation)._asdict() if charge.HasField("itemisation") else None,
        "rounding": _rounding(charge),
    }


def _rounding(charge: ChargeReceipt) -> str:
    """Explains a row whose dollars differ from those of its receipt."""
    in_list = aligned_dollars(charge.charged_quota)
    if not charge.HasField("itemisation") or worded(charge.itemisation).rows[-1][-1] == in_list:
        return ""
    return f"The total is the exact cost. It was charged in whole points, which come to {in_list}."


def _row(charge: ChargeReceipt) -> Json:
    return dict(zip(_COLUMNS, map(printable, row_of(charge)), strict=True)) | {"account_name": charge.account}


def _filter(visit: Visit) -> ChargeFilter:
    names = {name: visit.text(name) for name in ("account", "under", "model", "group", "node")}
    since, until, tags = visit.text("since") or None, visit.text("until") or None, filter(None, [visit.text("tag")])
    try:
        return read_filter(since, until, "UTC", tags, bool(visit.text("test")), **names)
    except FilterError as error:
        raise invalid(f"{error.field}: {error}") from None
