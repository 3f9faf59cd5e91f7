"""Writes accounts in quotad's own form."""

import csv
import io
import json
from collections.abc import Iterable
from typing import Any

from google.protobuf import json_format
from google.protobuf.message import Message

from quotad.currency import DOLLARS
from quotad.importers.accounts.own_form import RULES
from quotad.importers.accounts.tables import FORMAT_VERSION, FORMULA
from quotad.v1.account_transfer_pb2 import PortableAccount

COLUMNS = ("name", "parent", "wallet", "balance", *RULES, "grants", "label")
_COLUMN_OF_RULE = {field: column for column, (field, _) in RULES.items()}


def as_json(accounts: Iterable[PortableAccount], code: str = DOLLARS) -> str:
    lines = ",\n".join(json.dumps(_row(account) | _currency(code), ensure_ascii=False) for account in accounts)
    return f'{{"version": {FORMAT_VERSION}, "accounts": [\n{lines}\n]}}\n'


def as_csv(accounts: Iterable[PortableAccount], code: str = DOLLARS) -> str:
    output = io.StringIO()
    # Quotes keep a name with a semicolon in one cell where a spreadsheet splits on those.
    writer = csv.writer(output, quoting=csv.QUOTE_NONNUMERIC)
    writer.writerow([*COLUMNS, *_currency(code)])
    writer.writerows([_cell(value) for value in (_row(account) | _currency(code)).values()] for account in accounts)
    return output.getvalue()


def _currency(code: str) -> dict[str, str]:
    """A ledger in dollars takes bare points for its own, so any others must say whose they are."""
    return {} if code == DOLLARS else {"currency": code}


def _row(account: PortableAccount) -> dict[str, Any]:
    row: dict[str, Any] = dict.fromkeys(COLUMNS)
    row.update(name=account.name, parent=account.parent or None, wallet=account.wallet, label=account.label or None)
    if account.HasField("balance_quota"):
        row["balance"] = account.balance_quota
    for field, value in account.rules.ListFields():
        row[_COLUMN_OF_RULE[field.name]] = _plain(field.name, value)
    if account.grants:
        row["grants"] = [_object(grant) | {"remaining_quota": str(grant.remaining_quota)} for grant in account.grants]
    return row


def _plain(field: str, value: Any) -> Any:
    if field.endswith("_time"):
        return value.ToJsonString()
    if field in ("budgets", "ratios"):
        return {key: _object(value[key]) if field == "budgets" else value[key] for key in sorted(value)}
    return list(value) if field.startswith("allowed_") else value


def _object(message: Message) -> dict[str, Any]:
    return json_format.MessageToDict(message, preserving_proto_field_name=True)


def _cell(value: Any) -> str | int | None:
    if value is None or type(value) is int:
        return value
    if isinstance(value, str):
        return f"'{value}" if FORMULA.match(value) else value
    return json.dumps(value, ensure_ascii=False)
