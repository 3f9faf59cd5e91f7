"""A refusal as Connect has it: an HTTP status, and JSON with the code, the message and the details."""

import base64
from typing import Any

import msgspec
from google.rpc import error_details_pb2, status_pb2

from quotad.rpc.handler import Outcome
from quotad.rpc.http1.messages import Response
from quotad.rpc.listeners.status import STATUS_BY_NUMBER

JSON_TYPE = b"Content-Type: application/json\r\n"
_HTTP_STATUSES = {
    "invalid_argument": 400,
    "failed_precondition": 400,
    "out_of_range": 400,
    "unauthenticated": 401,
    "permission_denied": 403,
    "not_found": 404,
    "already_exists": 409,
    "aborted": 409,
    "resource_exhausted": 429,
    "unimplemented": 501,
    "unavailable": 503,
    "deadline_exceeded": 504,
}
_CODES = {number: status.name.lower() for number, status in STATUS_BY_NUMBER.items()}


def error_of(outcome: Outcome) -> dict[str, Any]:
    """`reason`, `metadata` and `retry_after_ms` repeat the details, for callers with no protobuf."""
    error: dict[str, Any] = {"code": _CODES[outcome.code], "message": outcome.message}
    details = []
    for detail in status_pb2.Status.FromString(outcome.body).details:
        kind, value = detail.type_url.rpartition("/")[2], detail.value
        details.append({"type": kind, "value": base64.b64encode(value).rstrip(b"=").decode()})
        if kind == "google.rpc.ErrorInfo":
            info = error_details_pb2.ErrorInfo.FromString(value)
            error["reason"], error["metadata"] = info.reason, dict(info.metadata)
        elif kind == "google.rpc.RetryInfo":
            error["retry_after_ms"] = error_details_pb2.RetryInfo.FromString(value).retry_delay.ToMilliseconds()
    error["details"] = details
    return error


def error_response(outcome: Outcome, status: int | None = None, headers: bytes = b"") -> Response:
    error = error_of(outcome)
    status = status or _HTTP_STATUSES.get(error["code"], 500)
    if status == 401:
        headers += b"WWW-Authenticate: Bearer\r\n"
    elif status == 503 or "retry_after_ms" in error:
        headers += b"Retry-After: %d\r\n" % max(1, -(-error.get("retry_after_ms", 0) // 1000))
    return Response(status, msgspec.json.encode(error), JSON_TYPE + headers)
