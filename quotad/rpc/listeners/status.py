"""Ending a call with an error. Failures of the gRPC protocol itself have no details, unlike refusals."""

from typing import TypeVar

from google.protobuf.message import DecodeError, Message
from grpc import StatusCode

STATUS_BY_NUMBER = {status.value[0]: status for status in StatusCode}

Parsed = TypeVar("Parsed", bound=Message)


class CallFailed(Exception):
    def __init__(self, status: StatusCode, message: str, details: bytes = b"") -> None:
        super().__init__(message)
        self.status = status
        self.details = details


def unknown_method(path: str) -> CallFailed:
    return CallFailed(StatusCode.UNIMPLEMENTED, f"unknown method {path[:256]!r}")


def not_one_message() -> CallFailed:
    return CallFailed(StatusCode.UNIMPLEMENTED, "this method takes exactly one request message")


def too_large(limit: int) -> CallFailed:
    return CallFailed(StatusCode.RESOURCE_EXHAUSTED, f"the request is larger than {limit} bytes")


def parse(kind: type[Parsed], message: bytes) -> Parsed:
    try:
        return kind.FromString(message)
    except DecodeError as error:
        raise CallFailed(StatusCode.INVALID_ARGUMENT, f"the request is not a {kind.__name__}") from error
