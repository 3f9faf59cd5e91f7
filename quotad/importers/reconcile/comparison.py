"""Pairs the rows of new-api's log with the receipts of `quotad envoy --observe`, by the gateway's request id."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from quotad.constants import UPSTREAM_ID_TAG
from quotad.importers.accounts import BulkError, cells
from quotad.importers.accounts.fields import Fields
from quotad.importers.reconcile.exports import LogError, read_records
from quotad.v1.history_pb2 import ChargeReceipt

CHARGE = 2  # The type of a row that is one.


@dataclass(slots=True)
class Pair:
    request_id: str
    model: str
    time_s: int
    gateway_quota: int | None = None
    quota: int | None = None
    receipt_id: str = ""

    @property
    def difference(self) -> int:
        return (self.quota or 0) - (self.gateway_quota or 0)


def read_log(path: Path) -> dict[str, Pair]:
    """Raises LogError."""
    pairs: dict[str, Pair] = {}
    seen: set[int] = set()
    for record in read_records(path):
        fields = Fields(record.place, record.fields)
        try:
            if record.fault:
                raise BulkError(f"{record.place}: {record.fault}")
            if fields.is_totals("id") or fields.optional("type", cells.whole_number, CHARGE) != CHARGE:
                continue
            if (row_id := fields.required("id", cells.whole_number)) in seen:  # Pages overlap as the log grows.
                continue
            seen.add(row_id)
            id = fields.optional("request_id", cells.text, f"row {row_id}")
            model, time_s = fields.optional("model_name", cells.text, ""), fields.required("created_at", cells.seconds)
            pair = pairs.setdefault(id, Pair(id, model, time_s))
            pair.gateway_quota = (pair.gateway_quota or 0) + fields.required("quota", cells.whole_number)
        except BulkError as error:
            raise LogError(f"{path}: {error}") from None
    if not pairs:
        raise LogError(f"{path}: it has no charges")
    return pairs


def add_receipts(pairs: dict[str, Pair], receipts: Iterable[ChargeReceipt]) -> None:
    """One that the log lacks counts only if it is from the time that the log covers."""
    first_s, last_s = min(each.time_s for each in pairs.values()), max(each.time_s for each in pairs.values())
    for receipt in receipts:
        id, time_s = receipt.tags.get(UPSTREAM_ID_TAG), receipt.time.seconds
        if id and (id in pairs or first_s < time_s < last_s):
            pair = pairs.setdefault(id, Pair(id, receipt.model, time_s))
            pair.quota, pair.receipt_id = (pair.quota or 0) + receipt.charged_quota, receipt.receipt_id
