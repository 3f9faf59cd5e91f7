"""An alert as a message of the Standard Webhooks scheme: https://www.standardwebhooks.com."""

import base64
import hmac

import msgspec
from google.protobuf.json_format import MessageToDict

from quotad.v1.account_pb2 import Alert


def message_id(webhook_id: str, alert: Alert) -> str:
    """With the time, since a ledger that was restored gives its sequence numbers out again."""
    return f"{webhook_id}_{alert.sequence}_{alert.time.ToMilliseconds()}"


def payload_of(alert: Alert) -> bytes:
    data = MessageToDict(alert, preserving_proto_field_name=True, always_print_fields_with_no_presence=True)
    kind = str(data["kind"]).removeprefix("ALERT_KIND_").lower()
    return msgspec.json.encode({"type": f"alert.{kind}", "timestamp": data["time"], "data": data})


def signed_headers(key: bytes, id: str, now_s: int, payload: bytes) -> dict[str, str]:
    signature = base64.b64encode(hmac.digest(key, f"{id}.{now_s}.".encode() + payload, "sha256")).decode()
    return {"webhook-id": id, "webhook-timestamp": str(now_s), "webhook-signature": f"v1,{signature}"}
