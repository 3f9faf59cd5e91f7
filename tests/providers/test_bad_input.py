"""Whatever arrives, the answer is a valid Usage or INVALID_USAGE. Any other exception would stop the daemon."""

import contextlib
import json
import random
import typing

import msgspec
import pytest

from quotad.pricing.providers import anthropic, bedrock, chat, cohere, gemini, responses
from quotad.pricing.providers.reader import read_usage
from quotad.pricing.providers.shape import MAX_COUNT, MAX_JSON_BYTES
from quotad.refusals import Refused
from quotad.v1.provider_usage_pb2 import UsageFormat

SHAPES = {
    "OPENAI_CHAT": chat.Document,
    "OPENAI_EMBEDDINGS": chat.Document,
    "OPENAI_RESPONSES": responses.Document,
    "OPENAI_REALTIME": responses.Document,
    "OPENAI_IMAGES": responses.Images,
    "OPENAI_TRANSCRIPTION": responses.Transcription,
    "OPENAI_SPEECH": responses.Transcription,
    "ANTHROPIC": anthropic.Document | list[anthropic.Document],
    "BEDROCK_CONVERSE": bedrock.Document,
    "GEMINI": gemini.Document | list[gemini.Document],
    "COHERE": cohere.Document,
}
WORDS = (
    "", "é", "us", "1h", "flex", "failed", "bio", "AUDIO", "IMAGE", "message", "message_delta", "compaction",
    "advisor_message", "fallback_message", "web_search_call", "file_search_call", "SERVER_SIDE_TOOL_X_SEARCH",
)  # fmt: skip


def read(format_name, text):
    return read_usage(UsageFormat.Value(f"USAGE_FORMAT_{format_name}"), text)


def refusal(format_name, text):
    with pytest.raises(Refused) as caught:
        read(format_name, text)
    assert caught.value.reason == "INVALID_USAGE"
    return str(caught.value)


def test_every_format_is_tried_here():
    assert {f"USAGE_FORMAT_{name}" for name in (*SHAPES, "UNSPECIFIED")} == set(UsageFormat.keys())


def test_the_format_must_be_known():
    assert refusal("UNSPECIFIED", "{}") == "provider_usage.format is not set"
    with pytest.raises(Refused, match="format 999 is not one"):
        read_usage(999, "{}")


@pytest.mark.parametrize("format_name", SHAPES)
@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "it is empty"),
        ("{}", "it has no"),
        ('{"usage": null, "usageMetadata": {"trafficType": "ON_DEMAND"}}', "it has no"),
        ('{"usage": {}, "error": {"message": "overloaded"}}', "it has no"),
        ("null", "Expected `object"),
        ('{"usage": {', "truncated"),
        ('data: {"usage": {}}', "malformed"),
        ('{"a":' + "[" * 200_000, "nested too deeply"),
    ],
    ids=lambda value: value[:20],
)
def test_refusals_name_the_format_and_the_cause(format_name, text, cause):
    message = refusal(format_name, text)
    assert f"USAGE_FORMAT_{format_name}" in message
    assert cause in message


@pytest.mark.parametrize(
    ("format_name", "text", "cause"),
    [
        ("OPENAI_CHAT", '{"prompt_tokens": 1.5}', "$.prompt_tokens"),
        ("OPENAI_CHAT", '{"prompt_tokens": true}', "$.prompt_tokens"),
        ("OPENAI_CHAT", '{"usage": {"prompt_tokens": 99999999999999999999}}', "$.usage.prompt_tokens"),
        ("OPENAI_CHAT", '{"input_tokens": 1, "output_tokens": 2, "total_tokens": 3}', "no prompt_tokens"),
        ("OPENAI_RESPONSES", '{"input_tokens": 1, "cache_read_input_tokens": 9}', "USAGE_FORMAT_ANTHROPIC"),
        ("ANTHROPIC", '{"input_tokens": 9, "input_tokens_details": {"cached_tokens": 8}}', "OPENAI_RESPONSES"),
        ("ANTHROPIC", '{"type": "message_delta", "usage": {"output_tokens": 9}}', "[message_start, message_delta]"),
        ("OPENAI_TRANSCRIPTION", '{"seconds": "NaN"}', "seconds"),
        ("OPENAI_TRANSCRIPTION", '{"seconds": 1e999999}', "seconds"),
    ],
)
def test_objects_that_would_be_misread_are_refused(format_name, text, cause):
    assert cause in refusal(format_name, text)


def test_size_is_limited():
    assert "over 64 MiB" in refusal("GEMINI", b" " * (MAX_JSON_BYTES + 1))


def test_half_of_an_emoji_in_the_text_does_not_hide_the_usage():
    response = {"choices": [{"message": {"content": "cut off \ud83d"}}], "usage": {"prompt_tokens": 3}}
    assert read("OPENAI_CHAT", json.dumps(response))[0].input_tokens == 3


def example(shape: typing.Any, rng):
    """A random value that fits a msgspec.inspect type, so that it reaches the arithmetic."""
    match shape:
        case msgspec.inspect.UnionType():
            return example(rng.choice(shape.types), rng)
        case msgspec.inspect.StructType():
            return {field.encode_name: example(field.type, rng) for field in shape.fields if rng.random() < 0.8}
        case msgspec.inspect.ListType():
            return [example(shape.item_type, rng) for _ in range(rng.randrange(4))]
        case msgspec.inspect.IntType() | msgspec.inspect.DecimalType():
            return rng.choice([0, -1, MAX_COUNT, *rng.sample(range(100), 9)])
        case msgspec.inspect.StrType():
            return rng.choice(WORDS)
    return None


def counts_of(usage):
    own = [value for _, value in usage.ListFields() if isinstance(value, int)] + list(usage.tool_calls.values())
    return own + [count for other in usage.other_models for count in counts_of(other.usage)]


@pytest.mark.parametrize("format_name", SHAPES)
def test_random_objects_are_read_or_refused(format_name):
    rng = random.Random(format_name)
    shape = msgspec.inspect.type_info(SHAPES[format_name])
    accepted = 0
    for _ in range(1500):
        text = json.dumps(example(shape, rng)).encode()
        with contextlib.suppress(Refused):
            assert min(counts_of(read(format_name, text)[0]), default=0) >= 0
            accepted += 1
        at = rng.randrange(len(text))
        with contextlib.suppress(Refused):
            read(format_name, text[:at] + rng.randbytes(1) + text[at + 1 :])
    assert accepted > 100


def test_a_prompt_is_split_without_gain_or_loss():
    rng = random.Random(1)
    for _ in range(3000):
        total, cached, written, audio, image, cached_audio, cached_image = (rng.randrange(12) for _ in range(7))
        details = {"cached_tokens": cached, "cache_write_tokens": written, "audio_tokens": audio, "image_tokens": image}
        details["cached_tokens_details"] = {"audio_tokens": cached_audio, "image_tokens": cached_image}
        usage, _ = read("OPENAI_REALTIME", json.dumps({"input_tokens": total, "input_token_details": details}))
        assert sum(counts_of(usage)) == total
        assert usage.cache_read_tokens + usage.cached_audio_tokens + usage.cached_image_tokens == min(cached, total)
