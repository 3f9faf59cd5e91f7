"""What the SDK raises, and how a gRPC error or a Batch's status becomes one of those."""

from collections.abc import Mapping, Sequence
from typing import Any

from google.protobuf.empty_pb2 import Empty
from google.protobuf.unknown_fields import UnknownFieldSet
from grpc import StatusCode

from quotad.v1.errors_pb2 import Status
from quotad.v1.quota_pb2 import Operation


class QuotadError(Exception):
    """The base of every error below."""

    def __init__(
        self,
        message: str,
        reason: str = "",
        metadata: Mapping[str, str] | None = None,
        retry_after_s: float | None = None,
    ) -> None:
        super().__init__(message)
        self.reason = reason  # An ErrorReason less its prefix, or "" if the daemon gave none.
        self.metadata = dict(metadata or {})
        self.retry_after_s = retry_after_s


class Unavailable(QuotadError):
    """No address answered within the timeout."""


class Undelivered(QuotadError):
    """The client closed before these Commits and Charges were confirmed. Each is in the spool, and can be resent."""

    operations: Sequence[Operation] = ()


class Refusal(QuotadError):
    """The daemon turned the call down, and changed nothing."""

    spool_entry = ""  # For a Commit or Charge: its name in `quotad resend`.


class OutOfQuota(Refusal):
    """There is not enough money."""


class InsufficientQuota(OutOfQuota):
    """The wallet cannot cover the amount."""


class BudgetExceeded(OutOfQuota):
    """A budget cannot cover the amount."""


class RateLimited(Refusal):
    """A limit on requests, tokens or open reservations."""


class NotFound(Refusal):
    """An unknown account, model, group or reservation, or usage that has no price."""


class InvalidRequest(Refusal):
    """A bad field, or usage that cannot be read."""


class Conflict(Refusal):
    """The id or the reservation was already used for something else."""


class NotAllowed(Refusal):
    """The state of the account or the reservation forbids the call."""


class Unauthenticated(Refusal):
    """The token is wrong or revoked, or may not make this call."""


_BY_REASON: dict[str, type[QuotadError]] = {
    "INSUFFICIENT_QUOTA": InsufficientQuota,
    "BUDGET_EXCEEDED": BudgetExceeded,
    "RATE_LIMITED": RateLimited,
}
_BY_CODE: dict[int, type[QuotadError]] = {
    code.value[0]: kind
    for kind, codes in {
        NotFound: [StatusCode.NOT_FOUND],
        InvalidRequest: [StatusCode.INVALID_ARGUMENT],
        Conflict: [StatusCode.ALREADY_EXISTS],
        NotAllowed: [StatusCode.FAILED_PRECONDITION],
        Unauthenticated: [StatusCode.UNAUTHENTICATED, StatusCode.PERMISSION_DENIED],
        # grpcio reports a connection that breaks during a call as any of these.
        Unavailable: [
            StatusCode.UNAVAILABLE,
            StatusCode.DEADLINE_EXCEEDED,
            StatusCode.CANCELLED,
            StatusCode.INTERNAL,
            StatusCode.UNKNOWN,
        ],
    }.items()
    for code in codes
}


def from_status(status: Status) -> QuotadError:
    kind = _BY_REASON.get(status.reason) or _BY_CODE.get(status.code, Refusal)
    retry_after_s = status.retry_delay.ToMilliseconds() / 1000 if status.HasField("retry_delay") else None
    return kind(status.message, status.reason, status.metadata, retry_after_s)


def from_rpc_error(error: Any) -> QuotadError:
    status = Status(code=error.code().value[0], message=error.details())
    trailers = dict(iter(error.trailing_metadata() or ()))
    for detail in _fields(trailers.get("grpc-status-details-bin", b""), 3):
        kind, message = _field(detail, 1), _field(detail, 2)
        if kind.endswith(b"/google.rpc.ErrorInfo"):
            status.reason = _field(message, 1).decode()
            status.metadata.update({_field(pair, 1).decode(): _field(pair, 2).decode() for pair in _fields(message, 3)})
        elif kind.endswith(b"/google.rpc.RetryInfo"):
            status.retry_delay.MergeFromString(_field(message, 1))
    return from_status(status)


def _fields(message: bytes, number: int) -> list[bytes]:
    """google.rpc's messages are read by field number, so that the SDK needs no package for them."""
    fields: Any = UnknownFieldSet(Empty.FromString(message))
    return [field.data for field in fields if field.field_number == number]


def _field(message: bytes, number: int) -> bytes:
    return b"".join(_fields(message, number)[-1:])
