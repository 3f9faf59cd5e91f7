"""One operation and its answer, in the encoded form that errands carry."""

from google.protobuf.message import DecodeError

from quotad.ledger.commands import operations
from quotad.ledger.ledger import Ledger
from quotad.ledger.state.accounts import Account
from quotad.v1.errors_pb2 import ErrorReason, Status
from quotad.v1.quota_pb2 import BatchResponse, Result

MONEY_REASONS = ("INSUFFICIENT_QUOTA", "BUDGET_EXCEEDED")


def decide_here(ledger: Ledger, operation: bytes, now_ms: int, scope: Account | None) -> bytes:
    """Past the gate, so it makes no errand."""
    gate, ledger.gate = ledger.gate, None
    try:
        return operations.decide(ledger, operation, now_ms, scope)
    finally:
        ledger.gate = gate


def status_in(result: bytes) -> Status:
    """Empty if the operation succeeded."""
    return BatchResponse.FromString(result).results[0].status


def is_one_result(result: bytes) -> bool:
    try:
        results = BatchResponse.FromString(result).results
    except DecodeError:
        return False
    return len(results) == 1 and results[0].WhichOneof("response") is not None


def refusal(reason: str, message: str) -> bytes:
    status = Status(code=ErrorReason.Value(f"ERROR_REASON_{reason}") // 100, reason=reason, message=message)
    return BatchResponse(results=[Result(status=status)]).SerializeToString()


def shortfall(status: Status) -> int:
    """How much more a refusal for money needed. 0 where it does not say."""
    return int(status.metadata.get("needed", 0)) - int(status.metadata.get("available", 0))
