"""How a method's messages travel: bare or in envelopes, as JSON or protobuf, and perhaps compressed."""

from dataclasses import dataclass
from time import monotonic_ns

import msgspec
from google.protobuf.descriptor import MethodDescriptor
from grpc import StatusCode

from quotad.rpc import proto_json
from quotad.rpc.connect.errors import error_of, error_response
from quotad.rpc.handler import Outcome
from quotad.rpc.http1.messages import Request, Response, header
from quotad.rpc.listeners.compression import inflate
from quotad.rpc.listeners.status import CallFailed, not_one_message

MAX_BODY_BYTES = 4 << 20
PREFIX_BYTES = 5
COMPRESSED, END_OF_STREAM = 1, 2


@dataclass(frozen=True, slots=True)
class Format:
    type_header: bytes
    is_stream: bool
    decode: proto_json.Convert
    encode: proto_json.Convert

    def read(self, request: Request) -> bytes:
        """The request as protobuf. Raises Refused or CallFailed."""
        headers, message = request.headers, request.body
        if b"connect-timeout-ms" in headers:
            _check_deadline(request)
        encoding = headers.get(b"content-encoding")
        if self.is_stream:
            flags, size, message = message[:1], message[1:PREFIX_BYTES], message[PREFIX_BYTES:]
            if flags not in (b"\0", b"\1") or len(message).to_bytes(4) != size:
                raise not_one_message()
            encoding = headers.get(b"connect-content-encoding") if flags[0] == COMPRESSED else None
        if encoding and message and encoding != b"identity":
            if encoding != b"gzip":
                raise CallFailed(StatusCode.UNIMPLEMENTED, "the encoding must be identity or gzip")
            message = _gunzip(message)
        return self.decode(message)

    def response(self, outcome: Outcome) -> Response:
        """Of a stream, this is its end."""
        if self.is_stream:
            ending = msgspec.json.encode({"error": error_of(outcome)} if outcome.code else {})
            return Response(200, envelope(ending, END_OF_STREAM), self.type_header)
        return error_response(outcome) if outcome.code else Response(200, self.encode(outcome.body), self.type_header)


def formats_of(rpc: MethodDescriptor) -> dict[bytes, Format]:
    """By content type."""
    stem = b"application/connect+" if rpc.server_streaming else b"application/"
    codecs: dict[bytes, tuple[proto_json.Convert, proto_json.Convert]] = {
        stem + b"json": (proto_json.from_json(rpc.input_type), proto_json.to_json(rpc.output_type)),
        stem + b"proto": (bytes, bytes),
    }
    return {name: Format(header(b"Content-Type", name), rpc.server_streaming, *pair) for name, pair in codecs.items()}


def envelope(message: bytes, flags: int = 0) -> bytes:
    return bytes([flags]) + len(message).to_bytes(4) + message


def _gunzip(message: bytes) -> bytes:
    try:
        return inflate(message, True, MAX_BODY_BYTES)
    except CallFailed as failure:  # Either way the caller must change the request.
        raise CallFailed(StatusCode.INVALID_ARGUMENT, str(failure)) from None


def _check_deadline(request: Request) -> None:
    timeout_ms = request.headers[b"connect-timeout-ms"]
    if not (timeout_ms.isdigit() and len(timeout_ms) <= 10):
        raise CallFailed(StatusCode.INVALID_ARGUMENT, "Connect-Timeout-Ms must be 1 to 10 digits")
    if monotonic_ns() - request.began_ns >= int(timeout_ms) * 1_000_000:
        raise CallFailed(StatusCode.DEADLINE_EXCEEDED, "the deadline passed before the call ran")
