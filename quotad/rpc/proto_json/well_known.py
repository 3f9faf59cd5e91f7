"""The types that protobuf's JSON writes as strings. Each reader gives the encoded message, or raises ValueError.

The library's own readers are too slow for a Batch, and take text such as "1e3s".
"""

import re
from collections.abc import Callable
from datetime import datetime

from google.protobuf.duration_pb2 import Duration
from google.protobuf.field_mask_pb2 import FieldMask
from google.protobuf.timestamp_pb2 import Timestamp

_DURATION = re.compile(r"(-?)([0-9]{1,11})(?:\.([0-9]{1,9}))?s")
_TIME = re.compile(r"([0-9]{4}-[0-9]{2}-[0-9]{2}T[0-9:]{8})(?:\.([0-9]{1,9}))?(Z|[+-][0-9]{2}:[0-9]{2})")
_CAPITAL = re.compile("[A-Z]")
MAX_MASK_LENGTH = 1 << 14


def _read_duration(text: str) -> bytes:
    if not (found := _DURATION.fullmatch(text)):
        raise ValueError('expected seconds, such as "90s" or "0.5s"')
    sign = -1 if found[1] else 1
    return Duration(seconds=sign * int(found[2]), nanos=sign * _nanos(found[3])).SerializeToString()


def _read_time(text: str) -> bytes:
    if not (found := _TIME.fullmatch(text)):
        raise ValueError('expected a time with its offset, such as "2030-01-31T12:00:00Z"')
    seconds = int(datetime.fromisoformat(found[1] + found[3]).timestamp())
    return Timestamp(seconds=seconds, nanos=_nanos(found[2])).SerializeToString()


def _nanos(fraction: str | None) -> int:
    return int(fraction.ljust(9, "0")) if fraction else 0


def _read_mask(text: str) -> bytes:
    if len(text) > MAX_MASK_LENGTH:
        raise ValueError(f'it is longer than {MAX_MASK_LENGTH} characters: write it as {{"paths": [...]}}')
    paths = _CAPITAL.sub(lambda capital: "_" + capital[0].lower(), text).split(",") if text else []
    return FieldMask(paths=paths).SerializeToString()


TEXT_FORMS: dict[str, tuple[Callable[[str], bytes], Callable[[bytes], str]]] = {
    "google.protobuf.Duration": (_read_duration, lambda encoded: Duration.FromString(encoded).ToJsonString()),
    "google.protobuf.Timestamp": (_read_time, lambda encoded: Timestamp.FromString(encoded).ToJsonString()),
    "google.protobuf.FieldMask": (_read_mask, lambda encoded: FieldMask.FromString(encoded).ToJsonString()),
}
