"""The compiled codec accepts what the protobuf library accepts, and reads the same message from it."""

import importlib
import random
from functools import cache

from google.protobuf import descriptor_pb2, descriptor_pool
from google.protobuf.message import DecodeError
from google.protobuf.message_factory import GetMessageClass

from fuzz.choices import Choices
from quotad.codec.memory import MalformedMessage
from quotad.codec.messages import MESSAGE_NAMES, recode

for _module in ("quotad.v1.quota", "quotad.journal.v1.snapshot", "google.rpc.status", "google.rpc.error_details"):
    importlib.import_module(f"{_module}_pb2")

_DESCRIPTORS = map(descriptor_pool.Default().FindMessageTypeByName, MESSAGE_NAMES)
_WITHOUT_MAPS = descriptor_pool.DescriptorPool()
KINDS = [GetMessageClass(descriptor) for descriptor in _DESCRIPTORS if not descriptor.GetOptions().map_entry]


def seeds():
    chance = random.Random(0)
    for index, kind in enumerate(KINDS):
        yield bytes([index]) + Choices(chance.randbytes(200)).fill(kind()).SerializeToString(deterministic=True)


def check(data):
    choices = Choices(data)
    compare(choices.pick(KINDS), choices.rest())


def compare(kind, encoded):
    expected = _library_reading(kind, encoded)
    try:
        recoded = recode(kind.DESCRIPTOR.full_name, encoded)
    except MalformedMessage as error:
        assert expected is None or "nested over" in str(error), f"the library reads it, and we say: {error}"
        return
    assert expected is not None, f"the library refuses {encoded!r} as a {kind.__name__}"
    assert kind.FromString(recoded) == expected, f"{encoded!r} as a {kind.__name__} came back as {recoded!r}"
    assert recode(kind.DESCRIPTOR.full_name, recoded) == recoded


def _library_reading(kind, encoded):
    """None if it is refused.

    The wire format defines a map as a list of entries, and the codec skips an unknown field inside one. Python's
    library sets the whole entry aside instead, so unknown fields are first removed with the maps declared as lists.
    """
    _declare(kind.DESCRIPTOR.file)
    try:
        kind.FromString(encoded)
    except DecodeError:
        return None
    listed = GetMessageClass(_WITHOUT_MAPS.FindMessageTypeByName(kind.DESCRIPTOR.full_name)).FromString(encoded)
    listed.DiscardUnknownFields()
    return kind.FromString(listed.SerializeToString())


@cache
def _declare(file):
    for dependency in file.dependencies:
        _declare(dependency)
    described = descriptor_pb2.FileDescriptorProto.FromString(file.serialized_pb)
    for message in described.message_type:
        for nested in message.nested_type:
            nested.options.ClearField("map_entry")
    _WITHOUT_MAPS.Add(described)
