"""A provider's usage object is refused as INVALID_USAGE, or read as counts that are never negative."""

import json
import re
from pathlib import Path

from quotad.pricing import providers
from quotad.pricing.providers.reader import read_usage
from quotad.refusals import Refused
from quotad.v1.provider_usage_pb2 import UsageFormat

FORMATS = UsageFormat.values()
_SOURCES = Path(__file__).parents[2].joinpath(*providers.__name__.split(".")).glob("*.pyx")
# The keys that the readers know are the names of their structs' fields, some in camel case.
_KEYS = {key for source in _SOURCES for key in re.findall(r"^    (\w+): ", source.read_text(), re.MULTILINE)}
_KEYS |= {re.sub("_(.)", lambda match: match[1].upper(), key) for key in _KEYS}
VALUES = ["9223372036854775807", "-1", "1e400", "0.5", "null", "[]", "{}", '"\\ud83d"', '"AUDIO"', '"IMAGE"']
WORDS = [word.encode() for word in (*VALUES, *(f'"{key}":7,' for key in sorted(_KEYS) if len(key) < 50))]

_DETAILS = {"cached_tokens": 3, "audio_tokens": 2, "image_tokens": 1, "reasoning_tokens": 1, "text_tokens": 4}
_MODALITIES = [{"modality": "AUDIO", "tokenCount": 4}, {"modality": "TEXT", "tokenCount": 5}]
_COUNTS = {"input_tokens": 10, "output_tokens": 5}
OBJECTS = [
    {
        "prompt_tokens": 10,
        "completion_tokens": 5,
        "prompt_tokens_details": _DETAILS,
        "completion_tokens_details": _DETAILS,
    },
    {**_COUNTS, "total_tokens": 15, "input_tokens_details": _DETAILS, "output_tokens_details": _DETAILS},
    {**_COUNTS, "input_token_details": {**_DETAILS, "cached_tokens_details": _DETAILS}},
    {
        **_COUNTS,
        "cache_creation_input_tokens": 4,
        "cache_creation": {"ephemeral_1h_input_tokens": 2},
        "server_tool_use": {"web_search_requests": 1},
        "iterations": [{"type": "advisor_message", "model": "m", **_COUNTS}],
    },
    {"usage": _COUNTS, "service_tier": "flex", "output": [{"type": "web_search_call", "status": "completed"}]},
    {
        "inputTokens": 9,
        "outputTokens": 2,
        "cacheWriteInputTokens": 3,
        "cacheDetails": [{"ttl": "1h", "inputTokens": 3}],
    },
    {"usageMetadata": {"promptTokenCount": 9, "promptTokensDetails": _MODALITIES, "cacheTokensDetails": _MODALITIES}},
    {"type": "duration", "seconds": 2.5},
    {"billed_units": {**_COUNTS, "search_units": 1}},
]


def seeds():
    return [bytes([number]) + json.dumps(usage).encode() for number in FORMATS for usage in OBJECTS]


def check(data):
    """Returns whether the object was accepted."""
    try:
        usage, _ = read_usage(int.from_bytes(data[:1]) % (len(FORMATS) + 1), data[1:])
    except Refused as refusal:
        assert refusal.reason == "INVALID_USAGE"
        return False
    for each in (usage, *(other.usage for other in usage.other_models)):
        counts = [value for _, value in each.ListFields() if isinstance(value, int)]
        assert min(*counts, *each.tool_calls.values(), each.duration.seconds, each.duration.nanos) >= 0
    return True
