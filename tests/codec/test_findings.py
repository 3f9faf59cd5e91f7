"""Inputs on which the codec once disagreed with the protobuf library, or on which the libraries disagree."""

import pytest
from google.protobuf.message import DecodeError

from quotad.codec.memory import MalformedMessage
from quotad.codec.messages import recode
from quotad.v1.usage_pb2 import Usage


@pytest.mark.parametrize(
    "encoded",
    ["88 80 80 80 80 00 01", "72 80 80 80 80 80 00", "0b 88 80 80 80 80 00 01 0c"],
    ids=["a tag", "a length", "a tag in a group"],
)
def test_a_prefix_padded_past_five_bytes_is_refused(encoded):
    with pytest.raises(DecodeError):
        Usage.FromString(bytes.fromhex(encoded))
    with pytest.raises(MalformedMessage, match="longer than 5 bytes"):
        recode("quotad.v1.Usage", bytes.fromhex(encoded))


def test_a_tag_padded_to_five_bytes_is_read():
    assert recode("quotad.v1.Usage", bytes.fromhex("88 80 80 80 00 01")) == b"\x08\x01"


def test_a_map_entry_with_an_unknown_field_is_still_billed():
    recoded = recode("quotad.v1.Usage", b"\x7a\x07\x0a\x01t\x10\x02\x18\x01")
    assert Usage.FromString(recoded) == Usage(tool_calls={"t": 2})
