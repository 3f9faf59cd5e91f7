"""Reads new-api's subscriptions, which become grants, and its top-ups and redeemed codes, which become payments."""

import math
from datetime import datetime, time

from google.protobuf.duration_pb2 import Duration
from google.protobuf.timestamp_pb2 import Timestamp

from quotad import times
from quotad.constants import QUOTA_PER_DOLLAR
from quotad.importers.accounts import BulkError, cells
from quotad.importers.accounts.fields import Fields
from quotad.importers.accounts.intake import Intake
from quotad.importers.accounts.newapi_names import Gateway
from quotad.v1.account_pb2 import Period
from quotad.v1.account_transfer_pb2 import PortableAccount

CODE_USED = 3
_UNITS = {"daily": "day", "weekly": "week", "monthly": "month"}
# With an hour for daylight saving.
_LONGEST_S = {"daily": 25 * 3600, "weekly": (7 * 24 + 1) * 3600, "monthly": (31 * 24 + 1) * 3600}


def read_subscription(fields: Fields, user: PortableAccount, gateway: Gateway, intake: Intake) -> None:
    id = f"subscription-{fields.required('id', cells.whole_number)}"
    if (status := _status(fields, ("active", "expired", "cancelled"), intake)) != "active":
        if status:
            user.grants.add(grant={"id": id}, ended=True)
        return
    total = fields.required("amount_total", intake.conversion.dollar_points)
    if not total:
        intake.omitted["subscriptions with no limit: set --unlimited on these accounts"].append(user.name)
        return
    if gateway.switched and fields.optional("source", cells.text, "") == "balance":
        intake.omitted["new subscriptions that were paid for with the gateway's balance"].append(user.name)
        return
    # What the gateway took from one that is new since the switch, quotad has taken from the wallet.
    used = 0 if gateway.switched else fields.required("amount_used", intake.conversion.dollar_points)
    standing = user.grants.add(grant={"id": id, "quota": total}, remaining_quota=max(0, total - max(0, used)))
    standing.grant.expire_time.seconds = fields.required("end_time", cells.seconds)
    if reset_s := fields.required("next_reset_time", cells.seconds):
        standing.end_time.seconds = reset_s
        standing.grant.renewal.CopyFrom(_renewal(fields, reset_s, gateway.time_zone))
    if not fields.optional("allow_wallet_overflow", cells.flag, True):
        intake.omitted["the rule that a subscriber may not go on to spend their wallet"].append(user.name)


def _status(fields: Fields, known: tuple[str, ...], intake: Intake) -> str:
    if (status := fields.required("status", cells.text).lower()) in known:
        return status
    intake.omitted[f"rows whose status is none of {', '.join(known)}"].append(fields.place)
    return ""


def _renewal(fields: Fields, reset_s: int, zone: str) -> Period:
    """new-api resets at midnight, on Monday or on the 1st by its own clock, or else after so many seconds."""
    reset = datetime.fromtimestamp(reset_s, times.time_zone(zone or "UTC"))
    on_the_day = {"daily": True, "weekly": reset.weekday() == 0, "monthly": reset.day == 1}
    possible = [kind for kind, fits in on_the_day.items() if fits and reset.time() == time()]
    kind = fields.optional("quota_reset_period", cells.text, "").lower()
    if kind == "custom":
        every_s = fields.required("quota_reset_custom_seconds", cells.seconds)
        return Period(every=Duration(seconds=every_s), start_time=Timestamp(seconds=reset_s))
    if not kind:
        since_s = reset_s - fields.required("last_reset_time", cells.seconds)
        possible = [each for each in possible if since_s <= _LONGEST_S[each]]
        if len(possible) != 1:
            raise BulkError(
                f"{fields.place}: its dates do not show how often it resets. Export its plan's quota_reset_period and "
                "quota_reset_custom_seconds with it, and give the gateway's --time-zone"
            )
        kind = possible[0]
    if kind not in _UNITS:
        raise BulkError(f"{fields.place}: it has a next_reset_time, so quota_reset_period must say how often it resets")
    if kind not in possible:
        raise BulkError(
            f"{fields.place}: it resets {kind}, but next at {reset:%Y-%m-%d %H:%M %Z}. Give the gateway's --time-zone"
        )
    return cells.period(_UNITS[kind], zone)


def read_top_up(fields: Fields, user: PortableAccount, gateway: Gateway, intake: Intake) -> None:
    """An amount of 0 is the payment for a subscription."""
    amount = fields.required("amount", cells.whole_number)
    if _status(fields, ("success", "pending", "failed", "expired"), intake) != "success" or not amount:
        return
    provider = fields.optional("payment_provider", cells.text, "") or fields.required("payment_method", cells.text)
    if provider.lower() == "stripe":
        amount = math.floor(fields.required("money", cells.decimal) * QUOTA_PER_DOLLAR)
    elif provider.lower() != "creem":  # Whose amount is in points already.
        amount *= QUOTA_PER_DOLLAR
    quota = fields.required("amount", lambda _: intake.conversion.dollar_points(amount))
    user.payments.add(id=fields.required("trade_no", cells.text), quota=quota)


def read_redemption(fields: Fields, user: PortableAccount, gateway: Gateway, intake: Intake) -> None:
    if fields.required("status", cells.whole_number) == CODE_USED:
        quota = fields.required("quota", intake.conversion.dollar_points)
        user.payments.add(id=f"redemption-{fields.required('id', cells.whole_number)}", quota=quota)
