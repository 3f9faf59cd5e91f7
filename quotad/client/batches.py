"""A Batch out of requests that are serialised already. Copying them in as messages would cost more than making them."""

import functools
from collections.abc import Iterable
from typing import Any

from quotad.v1.quota_pb2 import BatchRequest, Operation

_LENGTH_DELIMITED = 2


def batch_of(calls: Iterable[tuple[Any, ...]]) -> bytes:
    """A serialised BatchRequest. Each call starts with its verb, which is its field in Operation, and its request."""
    return b"".join([_head(call[0], len(call[1])) + call[1] for call in calls])


def operation_of(verb: str, request: bytes) -> Operation:
    return BatchRequest.FromString(batch_of([(verb, request)])).operations[0]


@functools.lru_cache(1024)
def _head(verb: str, size: int) -> bytes:
    inner = _field_head(Operation.DESCRIPTOR.fields_by_name[verb].number, size)
    return _field_head(BatchRequest.OPERATIONS_FIELD_NUMBER, len(inner) + size) + inner


def _field_head(number: int, size: int) -> bytes:
    return _varint(number << 3 | _LENGTH_DELIMITED) + _varint(size)


def _varint(value: int) -> bytes:
    return bytes([value]) if value < 0x80 else bytes([value & 0x7F | 0x80]) + _varint(value >> 7)
