"""Reads quotad's own form: a row for each account, with the same columns in CSV and in JSON."""

from collections.abc import Callable
from typing import Any, TypeVar

from google.protobuf import json_format
from google.protobuf.message import Message

from quotad.importers.accounts import BulkError, cells
from quotad.importers.accounts.conversion import Conversion
from quotad.importers.accounts.intake import Intake
from quotad.importers.accounts.tables import Row, parse_json
from quotad.v1.account_pb2 import Budget, GrantStanding

Parsed = TypeVar("Parsed", bound=Message)


def _structure(value: Any, kind: type, wanted: str) -> Any:
    """A list or an object, which CSV holds as JSON in a cell."""
    parsed = parse_json(value) if isinstance(value, str) and value.startswith(("[", "{")) else value
    if not isinstance(parsed, kind):
        raise ValueError(f"is not {wanted}")
    return parsed


def _message(value: Any, message: Parsed) -> Parsed:
    try:
        return json_format.ParseDict(_structure(value, dict, "made of JSON objects"), message)
    except (json_format.ParseError, TypeError) as error:
        raise ValueError(f"cannot be read: {str(error).splitlines()[0][:200]}") from None


def _patterns(value: Any) -> list[str]:
    if isinstance(value, str) and not value.startswith("["):
        return cells.comma_separated(value)
    return [cells.text(item) for item in _structure(value, list, "a list")]


def _ratios(value: Any) -> dict[str, str]:
    ratios = _structure(value, dict, 'an object such as {"gpt-*": "0.8"}')
    return {cells.text(pattern): cells.text(ratio) for pattern, ratio in ratios.items()}


def _budgets(value: Any) -> dict[str, Budget]:
    budgets = _structure(value, dict, 'an object such as {"total": {"limit_quota": 500000}}')
    return {cells.text(name): _message(budget, Budget()) for name, budget in budgets.items()}


def _grants(value: Any) -> list[GrantStanding]:
    return [_grant(each) for each in _structure(value, list, "a list of grants")]


def _grant(value: Any) -> GrantStanding:
    standing = _message(value, GrantStanding())
    if "remaining_quota" not in value and "remainingQuota" not in value:
        standing.remaining_quota = standing.grant.quota
    return standing


def _per(value: Any) -> str:
    if (per := cells.text(value).lower()) != "total":
        cells.period(per)
    return per


# Column: the field of AccountRules, and its reader.
RULES: dict[str, tuple[str, Callable[[Any], Any]]] = {
    "group": ("group", cells.text),
    "disabled": ("disabled", cells.flag),
    "closed": ("closed", cells.flag),
    "expires": ("expire_time", cells.time),
    "allowed_models": ("allowed_models", _patterns),
    "allowed_groups": ("allowed_groups", _patterns),
    "ratios": ("ratios", _ratios),
    "budgets": ("budgets", _budgets),
    "requests_per_minute": ("requests_per_minute", cells.whole_number),
    "tokens_per_minute": ("tokens_per_minute", cells.whole_number),
    "open_reservations": ("max_open_reservations", cells.whole_number),
    "credit_line": ("credit_line_quota", cells.amount),
    "unlimited": ("unlimited", cells.flag),
    "low_balance": ("low_balance_quota", cells.amount),
    "shadow": ("shadow", cells.flag),
    "plan": ("plan", cells.text),
    "paid_until": ("paid_until_time", cells.time),
}
# Column: the field of PortableAccount or a part of the row's one simple budget, and its reader.
_OTHERS: dict[str, tuple[str, Callable[[Any], Any]]] = {
    "name": ("name", cells.text),
    "account": ("name", cells.text),
    "label": ("label", cells.text),
    "parent": ("parent", cells.text),
    "wallet": ("wallet", cells.flag),
    "balance": ("balance_quota", cells.amount),
    "balance_quota": ("balance_quota", cells.amount),
    "grants": ("grants", _grants),
    "spend": ("spend", cells.amount),
    "per": ("per", _per),
    "time_zone": ("time_zone", cells.text),
}


def read_rows(rows: list[Row], intake: Intake) -> None:
    unknown: set[str] = set()
    paths_of: dict[tuple[str, ...], tuple[str, ...]] = {}
    for place, row in rows:
        fields, rules = _read_cells(place, row, unknown, intake.conversion)
        if "name" not in fields:
            raise BulkError(f"{place}: it has no name")
        if "wallet" not in fields and cells.is_total_label(fields["name"]):
            intake.omitted[f"a row of totals at {place}. If it is an account, fill in its `wallet`"] = []
            continue
        if (columns := tuple(row)) not in paths_of:
            paths_of[columns] = tuple(RULES[column][0] for column in columns if column in RULES)
        paths = paths_of[columns]
        if "spend" in fields or "per" in fields or "time_zone" in fields:
            name, budget = _simple_budget(place, fields)
            rules.setdefault("budgets", {})[name] = budget
            paths += (f"budgets.{name}",)
        intake.request.accounts.add(**fields, rules=rules or None, stated_rules=intake.stating(paths), source=place)
    intake.omit_columns("the accounts", unknown)


def _read_cells(
    place: str, row: dict[str, Any], unknown: set[str], conversion: Conversion
) -> tuple[dict[str, Any], dict[str, Any]]:
    fields: dict[str, Any] = {}
    rules: dict[str, Any] = {}
    code = _read_cell(place, "currency", row["currency"], cells.currency) if row.get("currency") else ""
    for column, value in row.items():
        if value == "" or column == "currency":
            continue
        known, target = (RULES[column], rules) if column in RULES else (_OTHERS.get(column), fields)
        if known is None:
            unknown.add(column)
            continue
        field, read = known
        if field in target:
            raise BulkError(f"{place}: {column} and another column both give the {field}")
        convert = conversion.points if read is cells.amount else conversion.converted
        target[field] = _read_cell(place, column, value, read, convert, code)
    return fields, rules


def _read_cell(
    place: str,
    column: str,
    value: Any,
    read: Callable[[Any], Any],
    convert: Callable[[Any, str], Any] | None = None,
    code: str = "",
) -> Any:
    try:
        return convert(read(value), code) if convert else read(value)
    except ValueError as error:
        shown = f" {value[:40]!r}" if isinstance(value, str) else ""
        raise BulkError(f"{place}: {column}{shown}{':' * isinstance(error, BulkError)} {error}") from None


def _simple_budget(place: str, fields: dict[str, Any]) -> tuple[str, Budget]:
    spend, per, zone = fields.pop("spend", None), fields.pop("per", "total"), fields.pop("time_zone", "")
    if spend is None:
        raise BulkError(f"{place}: per and time_zone describe a budget, and spend is empty")
    if per == "total" and zone:
        raise BulkError(f"{place}: time_zone needs a period in per")
    budget = Budget(limit_quota=spend)
    if per != "total":
        budget.period.CopyFrom(cells.period(per, zone))
    return per, budget
