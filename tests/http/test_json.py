"""The JSON reader and writer, against the protobuf library."""

import json

import pytest
from google.protobuf import json_format
from google.protobuf.message_factory import GetMessageClass
from google.protobuf.wrappers_pb2 import DoubleValue

from fuzz.targets.proto_json import KINDS, samples
from quotad.refusals import Refused
from quotad.rpc.proto_json import from_json, to_json
from quotad.v1.admin_pb2 import SetPricesRequest, UpdateAccountRequest
from quotad.v1.quota_pb2 import BatchRequest, CommitRequest, ReserveRequest


def read(kind, text):
    return kind.FromString(from_json(kind.DESCRIPTOR)(text.encode()))


def test_every_message_is_read_and_written_as_the_library_does():
    compared = 0
    for kind in KINDS:
        for message, text in samples(kind, 12):
            kind_class = GetMessageClass(kind)
            assert read(kind_class, text) == json_format.Parse(text, kind_class()), text
            assert json.loads(to_json(kind)(message.SerializeToString())) == json_format.MessageToDict(
                message, preserving_proto_field_name=True, always_print_fields_with_no_presence=True
            )
            compared += 1
    assert compared > 6 * len(KINDS)


@pytest.mark.parametrize(
    "spelling", ["9007199254740993", '"9007199254740993"', "9007199254740993.0", "9.007199254740993e15"]
)
def test_a_whole_number_is_exact_however_it_is_spelt(spelling):
    request = read(ReserveRequest, f'\ufeff {{"estimate": {{"inputTokens": {spelling}}}, "group": null}}\r\n')
    assert request.estimate.input_tokens == 2**53 + 1


def test_a_mask_is_text_or_a_list_of_exact_paths():
    for mask in ('"lowBalanceQuota,ratios.a"', '"low_balance_quota,ratios.a"'):
        paths = read(UpdateAccountRequest, f'{{"update_mask": {mask}}}').update_mask.paths
        assert paths == ["low_balance_quota", "ratios.a"]
    assert read(UpdateAccountRequest, '{"update_mask": {"paths": ["budgets.A"]}}').update_mask.paths == ["budgets.A"]


@pytest.mark.parametrize(
    ("kind", "text", "words"),
    [
        (ReserveRequest, '{"estimate": {"output_tokenz": 5}}', "estimate.output_tokenz: Usage has no such field"),
        (BatchRequest, '{"operations": [{}, {"reserve": {"x": 1}}]}', "operations[1].reserve.x:"),
        (ReserveRequest, '{"model": "a", "model": "b"}', "model: it is given twice"),
        (ReserveRequest, '{"fit_output": true, "fitOutput": false}', "given twice"),
        (ReserveRequest, '{"tags": {"a": "1", "\\u0061": "2"}}', 'tags["a"]: it is given twice'),
        (CommitRequest, '{"usage": {}, "provider_usage": {}}', "only one of usage, provider_usage"),
        (CommitRequest, '{"provider_usage": {"format": "openai"}}', "expected one of USAGE_FORMAT_UNSPECIFIED"),
        (ReserveRequest, '{"estimate": {"calls": 1.5}}', "expected a whole number"),
        (ReserveRequest, '{"estimate": {"calls": ""}}', "expected a whole number"),
        (ReserveRequest, '{"estimate": {"calls": 1e999999999}}', "expected a whole number"),
        (ReserveRequest, '{"estimate": {"calls": 9223372036854775808}}', "to 9223372036854775807"),
        (ReserveRequest, '{"ttl": "10m"}', 'ttl: expected seconds, such as "90s"'),
        (ReserveRequest, '{"account": 5}', "account: expected a string"),
        (SetPricesRequest, '{"document": "é"}', "document:"),
        (ReserveRequest, "[]", "the request: expected an object"),
        (ReserveRequest, "", "at byte 0"),
        (ReserveRequest, '{"account": "a",}', "at byte 16"),
        (ReserveRequest, '{"account": "a\\', "at byte 15"),
        (ReserveRequest, '{"account": "\\ud800"}', "valid escapes"),
        (ReserveRequest, "{}\0", "nothing more"),
        (ReserveRequest, '{"estimate":' + '{"other_models":[{"usage":' * 99, "nested over 32 deep"),
        (BatchRequest, '{"operations":[' + "{}," * 400_000, "too many values"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_what_is_amiss_is_named(kind, text, words):
    with pytest.raises(Refused) as raised:
        read(kind, text)
    assert words in str(raised.value)


def test_an_unusual_type_goes_through_the_library():
    assert read(DoubleValue, "0.5").value == 0.5
    assert to_json(DoubleValue.DESCRIPTOR)(DoubleValue(value=0.5).SerializeToString()) == b"0.5"
