"""Turns protobuf's JSON into its wire format and back, some twenty times as fast as the library's `json_format`.

Responses use the proto's own field names, and show zero values. Requests may also use lowerCamelCase.
"""

from collections.abc import Callable
from functools import partial

from google.protobuf import json_format
from google.protobuf.descriptor import Descriptor
from google.protobuf.message_factory import GetMessageClass

from quotad.refusals import invalid
from quotad.rpc.proto_json.reader import read_json
from quotad.rpc.proto_json.shapes import Unsupported, shape_of
from quotad.rpc.proto_json.writer import write_json

Convert = Callable[[bytes], bytes]


def from_json(message: Descriptor) -> Convert:
    """The result raises Refused."""
    try:
        return partial(read_json, shape_of(message))
    except Unsupported:
        return partial(_read_slowly, message)


def to_json(message: Descriptor) -> Convert:
    try:
        return partial(write_json, shape_of(message))
    except Unsupported:
        return partial(_write_slowly, message)


def _read_slowly(message: Descriptor, text: bytes) -> bytes:
    try:
        return json_format.Parse(text, GetMessageClass(message)()).SerializeToString()
    except (json_format.ParseError, UnicodeError) as error:
        raise invalid(str(error)) from None


def _write_slowly(message: Descriptor, encoded: bytes) -> bytes:
    decoded = GetMessageClass(message).FromString(encoded)
    return json_format.MessageToJson(
        decoded, preserving_proto_field_name=True, always_print_fields_with_no_presence=True, indent=None
    ).encode()
