"""Compressed requests."""

import zlib

from grpc import StatusCode

from quotad.rpc.listeners.status import CallFailed, too_large


def inflate(message: bytes, is_gzip: bool, limit: int) -> bytes:
    inflater = zlib.decompressobj(zlib.MAX_WBITS + 16 * is_gzip)
    try:
        inflated = inflater.decompress(message, limit + 1)
    except zlib.error as error:
        raise CallFailed(StatusCode.INTERNAL, f"cannot decompress the request: {error}") from None
    if len(inflated) > limit:
        raise too_large(limit)
    if not inflater.eof or inflater.unused_data:
        raise CallFailed(StatusCode.INTERNAL, "cannot decompress the request: it is not one whole stream")
    return inflated
