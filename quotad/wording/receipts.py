"""A receipt, in full and as a row of the log."""

from typing import TYPE_CHECKING

from quotad.pricing.kinds import TOKEN_TOTALS
from quotad.wording.margins import cost_text
from quotad.wording.values import money, plain_dollars, time_text

if TYPE_CHECKING:
    from quotad.v1.history_pb2 import ChargeReceipt


def facts_of(receipt: "ChargeReceipt") -> list[tuple[str, str]]:
    change = "charged" if receipt.adjustment_quota >= 0 else "returned"
    facts = [
        ("Time", time_text(receipt.time)),
        ("Account", receipt.account),
        ("Request", receipt.request_id),
        ("Reservation", receipt.reservation_id),
        ("Session", receipt.session),
        ("Channel", receipt.channel),
        ("Node", receipt.node or "the authority"),
        ("Price version", str(receipt.price_version or "")),
        ("Marks", ", ".join(receipt.marks)),
        *(("Tag", f"{key}={value}") for key, value in sorted(receipt.tags.items())),
        ("Flat amount", receipt.label),
        ("Held", receipt.reservation_id and money(receipt.held_quota)),
        ("Adjustment", receipt.reservation_id and f"{money(abs(receipt.adjustment_quota))} {change}"),
        # An itemised charge has its exact dollars below, which may differ from the points' in the last place.
        ("Charged", f"{receipt.charged_quota:,}" if receipt.price_version else money(receipt.charged_quota)),
        ("Cache saved", money(receipt.cache_saved_quota) if receipt.cache_saved_quota else ""),
        ("Cost", receipt.channel and cost_text(receipt.cost_quota) + _mended(receipt)),
    ]
    for refund in receipt.refunds:
        told = f"{money(abs(refund.quota))} {'returned' if refund.quota > 0 else 'charged'} {time_text(refund.time)}"
        told += f", at price version {refund.price_version}" if refund.price_version else ""
        facts.append((refund.kind.capitalize(), told + (f": {refund.reason}" if refund.reason else "")))
    return [fact for fact in facts if fact[1]]


def _mended(receipt: "ChargeReceipt") -> str:
    return "" if receipt.cost_version in (0, receipt.price_version) else f", at price version {receipt.cost_version}"


def row_of(receipt: "ChargeReceipt") -> list[str]:
    """Its time, account, model, group, input, cached and output tokens, quota, dollars, id and remarks."""
    tokens = {total: sum(getattr(receipt.usage, name) for name in names) for total, names in TOKEN_TOTALS.items()}
    shown = (
        tokens["input_tokens"] + tokens["cache_write_tokens"],
        tokens["cache_read_tokens"],
        tokens["output_tokens"],
    )
    returned = receipt.refunded_quota
    refunded = [f"refunded {returned:,}" if returned > 0 else f"charged {-returned:,} more"] if returned else []
    return [
        time_text(receipt.time).removesuffix(" UTC"),
        receipt.account,
        receipt.model or f"({receipt.label})",
        receipt.group,
        *(f"{count:,}" for count in (*shown, receipt.charged_quota)),
        plain_dollars(receipt.charged_quota),
        receipt.receipt_id,
        ", ".join([*receipt.marks, *refunded]),
    ]
