"""Shows receipts: one in full, or many as a table or CSV."""

import json
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

import click

from quotad.cli._history import Number, plain_dollars, print_csv
from quotad.cli._itemisation import render_itemisation
from quotad.cli._output import print_table, printable, time_text
from quotad.cli._values import money

if TYPE_CHECKING:
    from quotad.v1.history_pb2 import ChargeReceipt

_HEADINGS = ("TIME (UTC)", "ACCOUNT", "MODEL", "GROUP", "INPUT", "CACHED", "OUTPUT", "QUOTA", "DOLLARS", "RECEIPT", "")
_CSV_TEXTS = ("receipt_id", "request_id", "reservation_id", "account", "node", "model", "group", "label")
_CSV_NUMBERS = (
    "price_version",
    "charged_quota",
    "held_quota",
    "adjustment_quota",
    "refunded_quota",
    "cache_saved_quota",
)


def print_receipt(receipt: "ChargeReceipt") -> None:
    click.echo(f"Receipt {printable(receipt.receipt_id)}")
    change = "charged" if receipt.adjustment_quota >= 0 else "returned"
    facts = [
        ("Time", time_text(receipt.time)),
        ("Account", receipt.account),
        ("Request", receipt.request_id),
        ("Reservation", receipt.reservation_id),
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
    ]
    for refund in receipt.refunds:
        told = f"{money(abs(refund.quota))} {'returned' if refund.quota > 0 else 'charged'} {time_text(refund.time)}"
        told += f", at price version {refund.price_version}" if refund.price_version else ""
        facts.append((refund.kind.capitalize(), told + (f": {refund.reason}" if refund.reason else "")))
    print_table([fact for fact in facts if fact[1]], indent="  ")
    if receipt.HasField("itemisation"):
        click.echo("\n" + render_itemisation(receipt.itemisation))


class ReceiptTable:
    """Printed a page at a time. A column never narrows, so that later pages line up with earlier ones."""

    def __init__(self) -> None:
        self._widths: list[int] = []

    def print(self, receipts: Sequence["ChargeReceipt"]) -> None:
        if not receipts:
            return
        rows = [[printable(cell) for cell in _row(receipt)] for receipt in receipts]
        if not self._widths:
            self._widths = [0] * len(_HEADINGS)
            rows.insert(0, list(_HEADINGS))
        self._widths = [max(width, *(len(row[at]) for row in rows)) for at, width in enumerate(self._widths)]
        numbers = range(_HEADINGS.index("INPUT"), _HEADINGS.index("RECEIPT"))
        print_table(
            [
                cell.rjust(self._widths[at]) if at in numbers else cell.ljust(self._widths[at])
                for at, cell in enumerate(row)
            ]
            for row in rows
        )


def _row(receipt: "ChargeReceipt") -> list[str]:
    from quotad.history.schema import TOKEN_TOTALS

    tokens = {total: sum(getattr(receipt.usage, name) for name in names) for total, names in TOKEN_TOTALS.items()}
    shown = (
        tokens["input_tokens"] + tokens["cache_write_tokens"],
        tokens["cache_read_tokens"],
        tokens["output_tokens"],
    )
    refunded = [f"refunded {receipt.refunded_quota:,}"] if receipt.refunded_quota else []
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


def print_csv_heading() -> None:
    from quotad.history.schema import TOKEN_COLUMNS

    print_csv([["time", *_CSV_TEXTS, *TOKEN_COLUMNS, *_CSV_NUMBERS, "charged_dollars", "marks", "tags"]])


def print_csv_rows(receipts: Iterable["ChargeReceipt"]) -> None:
    from quotad.history.schema import TOKEN_COLUMNS

    print_csv(
        [
            receipt.time.ToJsonString(),
            *(getattr(receipt, name) for name in _CSV_TEXTS),
            *(getattr(receipt.usage, name) for name in TOKEN_COLUMNS),
            *(getattr(receipt, name) for name in _CSV_NUMBERS),
            Number(plain_dollars(receipt.charged_quota)),
            " ".join(receipt.marks),
            json.dumps(dict(receipt.tags), sort_keys=True) if receipt.tags else "",
        ]
        for receipt in receipts
    )
