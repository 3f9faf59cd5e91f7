"""Prints `quotad statement --all`."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from quotad.cli._history import Number, print_csv
from quotad.cli._output import print_json, print_table
from quotad.wording.values import plain_dollars, unit_name

if TYPE_CHECKING:
    from quotad.v1.history_pb2 import ListStatementsResponse, WalletStatement

_HEADINGS = {
    "opening_quota": "OPENING",
    "credited_quota": "CREDITS",
    "granted_quota": "GRANTS",
    "debited_quota": "DEBITS",
    "charged_quota": "CHARGES",
    "refunded_quota": "REFUNDS",
    "expired_quota": "EXPIRIES",
    "archived_quota": "ARCHIVED",
    "closing_quota": "CLOSING",
}


def print_statements(pages: Sequence["ListStatementsResponse"], as_json: bool, as_csv: bool) -> None:
    rows, total = [row for page in pages for row in page.statements], pages[0].total
    if as_json:
        listed = [{"account": row.account, "test": row.test} | _amounts(row) for row in rows]
        print_json({"statements": listed, "total": _amounts(total), "status": pages[0].status})
    elif as_csv:
        print_csv(
            [["account", "test", *_HEADINGS, *(name.replace("quota", unit_name().lower()) for name in _HEADINGS)]]
        )
        print_csv(map(_csv_row, rows))
    else:
        shown = [name for name in _HEADINGS if name != "archived_quota" or any(row.archived_quota for row in rows)]
        names = [*(row.account + " (test)" * row.test for row in rows), f"Total, in {unit_name()}"]
        cells = ([plain_dollars(amounts[name]) for name in shown] for amounts in map(_amounts, (*rows, total)))
        lines = ([name, *amounts] for name, amounts in zip(names, cells, strict=True))
        print_table([["WALLET", *(_HEADINGS[name] for name in shown)], *lines], range(1, len(shown) + 1))


def _csv_row(row: "WalletStatement") -> list[str | int]:
    amounts = _amounts(row).values()
    return [row.account, str(row.test).lower(), *amounts, *map(Number, map(plain_dollars, amounts))]


def _amounts(row: "WalletStatement") -> dict[str, int]:
    return {name: getattr(row, name) for name in _HEADINGS} | {name: int(sum) for name, sum in row.oversized.items()}
