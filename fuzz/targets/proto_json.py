"""Any bytes as the JSON of any public message. What is accepted, the protobuf library reads and writes the same."""

import json

from google.protobuf import json_format
from google.protobuf.message import DecodeError
from google.protobuf.message_factory import GetMessageClass

from fuzz.choices import Choices, random_steps
from quotad.refusals import Refused
from quotad.rpc.proto_json import from_json, to_json
from quotad.v1 import admin_pb2, quota_pb2

RPCS = [
    rpc for file in (quota_pb2, admin_pb2) for each in file.DESCRIPTOR.services_by_name.values() for rpc in each.methods
]
KINDS = [kind for rpc in RPCS for kind in (rpc.input_type, rpc.output_type)]
WORDS = [b"null", b"true", b'":', b"\\u", b"e3", b'"1.5s"', b"{}", b"[]"]


def samples(kind, count):
    """Messages that JSON can hold, each with the library's text for it."""
    for seed in range(count):
        message = Choices(random_steps(seed, 1, 400)).fill(GetMessageClass(kind)())
        try:
            yield (
                message,
                json_format.MessageToJson(message, preserving_proto_field_name=seed % 2, ensure_ascii=seed % 3),
            )
        except json_format.SerializeToJsonError:
            continue


def seeds():
    return [bytes([index]) + text.encode() for index, kind in enumerate(KINDS) for _, text in samples(kind, 2)]


def check(data):
    kind = KINDS[int.from_bytes(data[:1]) % len(KINDS)]
    try:
        message = GetMessageClass(kind).FromString(from_json(kind)(data[1:]))
        expected = json_format.MessageToDict(
            message, preserving_proto_field_name=True, always_print_fields_with_no_presence=True
        )
    except (Refused, DecodeError, ValueError, json_format.Error):
        return False
    json.loads(data[1:].decode("utf-8-sig"))
    written = to_json(kind)(message.SerializeToString())
    assert json.loads(written) == expected
    assert GetMessageClass(kind).FromString(from_json(kind)(written)) == message
    return True
