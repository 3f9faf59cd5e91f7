"""Reads new-api's users and tokens. A user becomes a wallet, and a token an account beneath it with a cap.

A token's row holds its secret. Only the columns named here are read, and no error quotes a value.
"""

import re
from collections.abc import Callable
from typing import Any, TypeVar

from quotad.importers.accounts import BulkError, cells
from quotad.importers.accounts.intake import Intake
from quotad.importers.accounts.tables import Row
from quotad.v1.account_transfer_pb2 import PortableAccount

Value = TypeVar("Value")

CAP = "new-api"
ENABLED = 1
NEVER = -1

_NULLS = ("", "NULL", "null", "\\N")
_USER_COLUMNS = {"id", "username", "quota", "group", "status", "deleted_at"}
_TOKEN_COLUMNS = {"id", "user_id", "remain_quota", "unlimited_quota", "expired_time", "group", "status", "deleted_at"}
_TOKEN_COLUMNS |= {"model_limits_enabled", "model_limits"}
_TOKEN_RULES = {"group": "group", "status": "disabled", "expired_time": "expire_time", "model_limits": "allowed_models"}
# The only names in which new-api reads `*` as a pattern.
_FAMILY = re.compile(r"[^*]+-(gizmo|thinking)-\*")


def is_user(row: dict[str, Any]) -> bool:
    return "username" in row


def is_token(row: dict[str, Any]) -> bool:
    return "remain_quota" in row or ("user_id" in row and "key" in row)


def read_rows(users: list[Row], tokens: list[Row], intake: Intake) -> None:
    if not users:
        raise BulkError("new-api's tokens name their users by id, so give the file of users too")
    owners: dict[int, tuple[str, bool]] = {}
    for place, row in users:
        user = _read_user(Fields(place, row), intake)
        if tokens:
            id = Fields(place, row).required("id", cells.whole_number)
            if id in owners:
                raise BulkError(f"{place}: another user has the same id")
            owners[id] = user.name, user.deleted
    for place, row in tokens:
        _read_token(Fields(place, row), owners, intake)
    intake.omit_columns("the users", _columns_of(users) - _USER_COLUMNS)
    intake.omit_columns("the tokens", _columns_of(tokens) - _TOKEN_COLUMNS)
    intake.omitted["subscriptions, which new-api keeps in another table: add them with `quotad account grant`"] = []


def _columns_of(rows: list[Row]) -> set[str]:
    return set().union(*(row for _, row in rows)) - {""}


class Fields:
    def __init__(self, place: str, row: dict[str, Any]) -> None:
        self.place, self.row = place, row

    def has(self, column: str) -> bool:
        return self.row.get(column, "") not in _NULLS

    def optional(self, column: str, read: Callable[[Any], Value], default: Value) -> Value:
        return self.required(column, read) if self.row.get(column, "") not in _NULLS else default

    def required(self, column: str, read: Callable[[Any], Value]) -> Value:
        if (value := self.row.get(column, "")) == "":
            raise BulkError(f"{self.place}: it has no {column}")
        try:
            return read(value)
        except ValueError as error:
            raise BulkError(f"{self.place}: {column} {error}") from None

    def is_disabled(self) -> bool:
        return self.optional("status", cells.whole_number, ENABLED) != ENABLED

    def is_deleted(self) -> bool:
        return self.optional("deleted_at", _is_a_time, False)


def _is_a_time(value: Any) -> bool:
    """Anything else is refused, since reading a database's odd null as a time would drop the account."""
    if isinstance(value, dict) and "Valid" in value:
        return cells.flag(value["Valid"])
    if not re.search("[0-9]", cells.text(value)):
        raise ValueError("is neither empty nor a time")
    return not re.fullmatch(r"[^1-9]*|0001-01-01.*", cells.text(value))


def _read_user(fields: Fields, intake: Intake) -> PortableAccount:
    paths = tuple(rule for column, rule in (("group", "group"), ("status", "disabled")) if column in fields.row)
    user = intake.request.accounts.add(
        name=fields.required("username", cells.text),
        wallet=True,
        balance_quota=fields.required("quota", intake.conversion.dollar_points),
        deleted=fields.is_deleted(),
        stated_rules=intake.stating(paths),
        source=fields.place,
    )
    user.rules.group, user.rules.disabled = fields.optional("group", cells.text, ""), fields.is_disabled()
    if fields.optional("aff_quota", cells.whole_number, 0):
        intake.omitted["unclaimed referral credit (aff_quota)"].append(user.name)
    return user


def _read_token(fields: Fields, owners: dict[int, tuple[str, bool]], intake: Intake) -> None:
    id, user_id = fields.required("id", cells.whole_number), fields.required("user_id", cells.whole_number)
    if user_id not in owners:
        intake.omitted["tokens whose user is not in the files"].append(f"token {id} of user {user_id}")
        return
    owner, owner_deleted = owners[user_id]
    paths = (f"budgets.{CAP}", *(rule for column, rule in _TOKEN_RULES.items() if column in fields.row))
    token = intake.request.accounts.add(
        name=f"{owner}/{id}",
        parent=owner,
        deleted=owner_deleted or fields.is_deleted(),
        stated_rules=intake.stating(paths),
        source=fields.place,
    )
    rules = token.rules
    rules.disabled = fields.is_disabled()
    if not fields.required("unlimited_quota", cells.flag):
        rules.budgets[CAP].limit_quota = max(0, fields.required("remain_quota", intake.conversion.dollar_points))
    if (expiry_s := fields.optional("expired_time", cells.whole_number, NEVER)) != NEVER:
        rules.expire_time.seconds = expiry_s
    if (group := fields.optional("group", cells.text, "")) == "auto":
        intake.omitted["the choice of group for `auto` tokens: the gateway must name it in each call"].append(
            token.name
        )
    else:
        rules.group = group
    if fields.has("model_limits") and "model_limits_enabled" not in fields.row:
        raise BulkError(f"{fields.place}: it has model_limits, and no model_limits_enabled")
    if fields.optional("model_limits_enabled", cells.flag, False):
        _limit_models(token, fields.optional("model_limits", cells.comma_separated, []), intake)
    if fields.has("allow_ips"):
        intake.omitted["IP allow-lists (allow_ips), which the gateway must go on checking"].append(token.name)


def _limit_models(token: PortableAccount, names: list[str], intake: Intake) -> None:
    kept = [name for name in names if "*" not in name or _FAMILY.fullmatch(name)]
    token.rules.allowed_models[:] = kept
    if len(kept) < len(names):
        intake.omitted["allowed models with a `*`, which matches nothing in new-api"].append(token.name)
    if not kept:  # Here an empty list allows everything.
        token.rules.disabled = True
        intake.omitted["empty lists of allowed models: these tokens are disabled instead"].append(token.name)
