"""Shows receipts: one in full, or many as a table or CSV."""

import json
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

import click

from quotad.cli._history import Number, plain_dollars, print_csv
from quotad.cli._itemisation import render_itemisation
from quotad.cli._output import print_table, printable
from quotad.wording.receipts import facts_of, row_of
from quotad.wording.values import unit_name

if TYPE_CHECKING:
    from quotad.v1.history_pb2 import ChargeReceipt

_HEADINGS = ("TIME (UTC)", "ACCOUNT", "MODEL", "GROUP", "INPUT", "CACHED", "OUTPUT", "QUOTA", "MONEY", "RECEIPT", "")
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
    print_table(facts_of(receipt), indent="  ")
    if receipt.HasField("itemisation"):
        click.echo("\n" + render_itemisation(receipt.itemisation))


class ReceiptTable:
    """Printed a page at a time. A column never narrows, so that later pages line up with earlier ones."""

    def __init__(self) -> None:
        self._widths: list[int] = []

    def print(self, receipts: Sequence["ChargeReceipt"]) -> None:
        if not receipts:
            return
        rows = [[printable(cell) for cell in row_of(receipt)] for receipt in receipts]
        if not self._widths:
            self._widths = [0] * len(_HEADINGS)
            rows.insert(0, [unit_name().upper() if heading == "MONEY" else heading for heading in _HEADINGS])
        self._widths = [max(width, *(len(row[at]) for row in rows)) for at, width in enumerate(self._widths)]
        numbers = range(_HEADINGS.index("INPUT"), _HEADINGS.index("RECEIPT"))
        print_table(
            [
                cell.rjust(self._widths[at]) if at in numbers else cell.ljust(self._widths[at])
                for at, cell in enumerate(row)
            ]
            for row in rows
        )


def print_csv_heading() -> None:
    from quotad.history.schema import TOKEN_COLUMNS

    last = (f"charged_{unit_name().lower()}", "marks", "tags", "session", "channel", "cost_quota")
    print_csv([["time", *_CSV_TEXTS, *TOKEN_COLUMNS, *_CSV_NUMBERS, *last]])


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
            receipt.session,
            receipt.channel,
            Number(receipt.cost_quota),
        ]
        for receipt in receipts
    )
