"""The messages that go to Envoy, encoded."""

from collections.abc import Iterator

from quotad.envoy.head import Changes
from quotad.extproc.v1.extproc_pb2 import HeaderMutation, ProcessingResponse

OVERWRITE = 2
PIECE_BYTES = 64 << 10  # What Envoy recommends in full duplex.


def unchanged(kind: str) -> bytes:
    reply = ProcessingResponse()
    getattr(reply, kind).SetInParent()
    return reply.SerializeToString()


SAME_RESPONSE_BODY = unchanged("response_body")


def headers(kind: str, changes: Changes) -> bytes:
    reply = ProcessingResponse()
    _write(changes, getattr(reply, kind).response.header_mutation)
    return reply.SerializeToString()


def replaced_body(kind: str, body: bytes, changes: Changes | None = None) -> bytes:
    reply = ProcessingResponse()
    response = getattr(reply, kind).response
    response.body_mutation.body = body
    if changes:
        _write(changes, response.header_mutation)
    return reply.SerializeToString()


def streamed_body(kind: str, body: bytes, is_last: bool) -> Iterator[bytes]:
    for start in range(0, len(body) or is_last, PIECE_BYTES):
        reply = ProcessingResponse()
        piece = getattr(reply, kind).response.body_mutation.streamed_response
        piece.body = body[start : start + PIECE_BYTES]
        piece.end_of_stream = is_last and start + PIECE_BYTES >= len(body)
        yield reply.SerializeToString()


def answer(status: int, extra_headers: dict[str, str], json: bytes, details: str) -> bytes:
    """Answers the caller, and the upstream is never called. `details` is for Envoy's access log."""
    reply = ProcessingResponse()
    immediate = reply.immediate_response
    immediate.status.code, immediate.body, immediate.details = status, json, f"quotad_{details}"
    _write(Changes({"content-type": "application/json", **extra_headers}), immediate.headers)
    return reply.SerializeToString()


def _write(changes: Changes, mutation: HeaderMutation) -> None:
    mutation.SetInParent()
    mutation.remove_headers.extend([name.encode() for name in changes.remove])
    for name, value in changes.set.items():
        option = mutation.set_headers.add(append_action=OVERWRITE)
        option.header.key, option.header.raw_value = name.encode(), value.encode("latin-1")
