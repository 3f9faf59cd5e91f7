"""Ending a call with an error. Failures of the gRPC protocol itself have no details, unlike refusals."""

from grpc import StatusCode


class CallFailed(Exception):
    def __init__(self, status: StatusCode, message: str, details: bytes = b"") -> None:
        super().__init__(message)
        self.status = status
        self.details = details


def unknown_method(path: str) -> CallFailed:
    return CallFailed(StatusCode.UNIMPLEMENTED, f"unknown method {path[:256]!r}")


def not_one_message() -> CallFailed:
    return CallFailed(StatusCode.UNIMPLEMENTED, "this method takes exactly one request message")
