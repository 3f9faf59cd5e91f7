"""Reads LiteLLM's teams, users and keys, under the names that the plug-in bills by default.

LiteLLM has budgets and no balances. A wallet whose budget resets gets a renewing grant, which can start part spent.
Any other is unlimited, with a budget. A key spends from its team, or else its user.
"""

import csv
import re
from typing import Any

from quotad.constants import QUOTA_PER_DOLLAR
from quotad.currency import DOLLARS
from quotad.importers.accounts import BulkError, cells
from quotad.importers.accounts.fields import Fields, columns_of
from quotad.importers.accounts.intake import Intake
from quotad.importers.accounts.tables import parse_json
from quotad.v1.account_pb2 import Period
from quotad.v1.account_transfer_pb2 import PortableAccount

BUDGET = "litellm"
ID_COLUMNS = {"team": "team_id", "user": "user_id", "key": "token"}

_LABELS = {"team": ("team_alias",), "user": ("user_email", "user_alias"), "key": ("key_alias",)}
_RATES = {
    "rpm_limit": "requests_per_minute",
    "tpm_limit": "tokens_per_minute",
    "max_parallel_requests": "max_open_reservations",
}
_RULES = _RATES | {"blocked": "disabled", "expires": "expire_time", "models": "allowed_models"}
_READ = {*_RULES, *ID_COLUMNS.values(), "max_budget", "spend", "budget_duration", "budget_reset_at"}
_READ.update(*_LABELS.values())
# LiteLLM resets these by the calendar.
_CALENDAR = dict.fromkeys(["1d", "24h", "daily"], "day") | dict.fromkeys(["7d", "1w", "weekly"], "week")
_CALENDAR |= dict.fromkeys(["30d", "1mo", "monthly"], "month") | {"hourly": "1h"}
_UNBOUND = "keys' own limits, unless the plug-in has QUOTAD_LITELLM_ACCOUNT='key:{key_hash}'"
_ANY_MODEL = {"*", "all-proxy-models", "all-team-models", "no-default-models"}


def kind_of(row: dict[str, Any]) -> str:
    if "token" in row and not row.keys().isdisjoint(("max_budget", "key_alias", "key_name")):
        return "key"
    if "name" in row or "account" in row or "username" in row:
        return ""
    if "user_email" in row or ("user_id" in row and "max_budget" in row):
        return "user"
    return "team" if "team_id" in row else ""


def read_rows(tables: dict[str, list[Fields]], time_zone: str, intake: Intake) -> None:
    wallets: set[str] = set()
    for kind in ID_COLUMNS:
        for fields in tables[kind]:
            name, owner = _name(kind, fields, intake), _owner(fields) if kind == "key" else ""
            if owner and owner not in wallets:
                intake.omitted["keys whose team or user is not in the files"].append(name)
                continue
            account = intake.request.accounts.add(name=name, parent=owner, wallet=not owner, source=fields.place)
            if not owner:
                wallets.add(name)
            elif any(map(fields.has, ("max_budget", *_RATES))):
                intake.omitted[_UNBOUND].append(name)
            if label := next(filter(fields.has, _LABELS[kind]), ""):
                account.label = fields.required(label, cells.label)
            _read_limits(fields, account, intake)
            paths = _read_budget(fields, account, time_zone, intake)
            account.stated_rules = intake.stating(fields.stated(_RULES) + paths)
        intake.omit_columns(f"LiteLLM's {kind}s", columns_of(tables[kind]) - _READ)


def _name(kind: str, fields: Fields, intake: Intake) -> str:
    if kind == "key":
        return f"key:{fields.required('token', _hash)}"
    if kind == "user" and "user_id" not in fields.row:
        name = f"user:{fields.required('user_email', cells.text)}"
        intake.omitted["user_id, which the file lacks and the plug-in bills by: these are named by email"].append(name)
        return name
    return f"{kind}:{fields.required(ID_COLUMNS[kind], cells.text)}"


def _hash(value: Any) -> str:
    if not re.fullmatch("[0-9a-f]{64}", cells.text(value)):
        raise ValueError("is not the hash of a key, as LiteLLM stores it")
    return cells.text(value)


def _owner(key: Fields) -> str:
    kind = next((kind for kind in ("team", "user") if key.has(ID_COLUMNS[kind])), "")
    return kind and f"{kind}:{key.required(ID_COLUMNS[kind], cells.text)}"


def _read_limits(fields: Fields, account: PortableAccount, intake: Intake) -> None:
    rules = account.rules
    rules.disabled = fields.optional("blocked", cells.flag, False)
    for column, rule in _RATES.items():
        setattr(rules, rule, fields.optional(column, cells.whole_number, 0))
        if fields.has(column) and not getattr(rules, rule):  # Here 0 means no limit.
            rules.disabled = True
            intake.omitted["rate limits of 0: these accounts are disabled instead"].append(account.name)
    if fields.has("expires"):
        rules.expire_time.CopyFrom(fields.required("expires", cells.time))
    models: list[str] = fields.optional("models", _names, [])
    if _ANY_MODEL.isdisjoint(models):
        rules.allowed_models[:] = models


def _names(value: Any) -> list[str]:
    """A JSON list, a PostgreSQL array, or names with commas between them."""
    if isinstance(value, str) and value.startswith("["):
        value = parse_json(value)
    elif isinstance(value, str):
        value = next(csv.reader([value.strip("{}").replace("\n", " ")], skipinitialspace=True), [])
    if not isinstance(value, list):
        raise ValueError("is not a list of models")
    return [name for each in value if (name := cells.text(each).strip())]


def _read_budget(fields: Fields, account: PortableAccount, time_zone: str, intake: Intake) -> tuple[str, ...]:
    """Returns the rules that it speaks of."""

    def points(value: Any) -> int:
        """LiteLLM counts dollars in floats, which are finer than a point."""
        whole = round(cells.decimal(value) * QUOTA_PER_DOLLAR)
        return intake.conversion.points(whole, intake.conversion.points_of or DOLLARS)

    account.rules.unlimited = account.syncs_grants = account.wallet
    if fields.has("max_budget"):
        limit, spent = fields.required("max_budget", points), max(0, fields.optional("spend", points, 0))
        period, left = _period(fields, time_zone), max(0, limit - spent)
        if period is None:
            account.rules.budgets[BUDGET].limit_quota = left
        elif account.wallet and limit > 0:
            account.rules.unlimited, account.balance_quota = False, 0
            standing = account.grants.add(grant={"id": BUDGET, "quota": limit, "renewal": period}, remaining_quota=left)
            if fields.has("budget_reset_at"):
                standing.end_time.CopyFrom(fields.required("budget_reset_at", cells.time))
        else:
            account.rules.budgets[BUDGET].limit_quota = limit
            account.rules.budgets[BUDGET].period.CopyFrom(period)
            if spent:
                unspent = "what these keys have spent of this period's budget"
                intake.omitted[unspent].append(
                    f"{account.name} ({spent / QUOTA_PER_DOLLAR:,.2f} {intake.conversion.ledger.code})"
                )
    return (f"budgets.{BUDGET}", "unlimited") if "max_budget" in fields.row else ()


def _period(fields: Fields, time_zone: str) -> Period | None:
    if not fields.has("budget_duration"):
        return None
    duration = fields.required("budget_duration", cells.text).lower()
    if weeks := re.fullmatch("([2-9]|[1-9][0-9])w", duration):
        duration = f"{7 * int(weeks[1])}d"
    try:
        period = cells.period(_CALENDAR.get(duration, duration))
    except ValueError:
        raise BulkError(f"{fields.place}: budget_duration is not a duration such as 12h, 7d, 30d or 1mo") from None
    if period.unit:
        period.time_zone = time_zone
    elif fields.has("budget_reset_at"):
        period.start_time.CopyFrom(fields.required("budget_reset_at", cells.time))
    return period
