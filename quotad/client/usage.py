"""Providers' objects as ProviderUsage. They are known by their modules, so no provider's SDK is imported."""

import functools
import json
from typing import Any, Protocol, TypeAlias

from quotad.v1.provider_usage_pb2 import ProviderUsage, UsageFormat
from quotad.v1.usage_pb2 import Usage


class ProviderObject(Protocol):
    """A usage object, response or stream event of the OpenAI, Anthropic or Google Gen AI SDK."""

    @property
    def model_dump(self) -> Any: ...


Used: TypeAlias = Usage | ProviderUsage | ProviderObject | list[Any]

_FORMATS_BY_MODULE = {
    "openai.types.chat": "openai_chat",
    "openai.types.completion": "openai_chat",
    "openai.types.responses": "openai_responses",
    "openai.types.realtime": "openai_realtime",
    "openai.types.beta.realtime": "openai_realtime",
    "openai.types.create_embedding_response": "openai_embeddings",
    "openai.types.image": "openai_images",
    "openai.types.audio": "openai_transcription",
    "anthropic.types": "anthropic",
    "anthropic.lib.streaming": "anthropic",
    "google.genai.types": "gemini",
}
# Generated content. No count is read from it, and it can be larger than a gRPC message.
_CONTENT = frozenset(
    {"choices", "embedding", "instructions", "logprobs", "logprobsResult", "parts", "segments", "text", "values"}
)
_LONGEST_TEXT = 256


def provider_usage(format: str, document: Any) -> ProviderUsage:
    """`format` is a UsageFormat less its prefix: "openai_chat". `document` is JSON text, parsed JSON or a model."""
    if isinstance(document, str | bytes):
        document = json.loads(document)
    number = UsageFormat.Value(f"USAGE_FORMAT_{format.upper()}")
    return ProviderUsage(format=number, json=json.dumps(_without_content(document), separators=(",", ":")))


def used_field(used: Used) -> dict[str, Any]:
    """The `used` oneof of a Commit, Charge or Quote."""
    if isinstance(used, Usage):
        return {"usage": used}
    if isinstance(used, ProviderUsage):
        return {"provider_usage": used}
    sample: object = used[0] if isinstance(used, list) and used else used
    kind: type = type(sample)
    return {"provider_usage": provider_usage(_format_of(kind), used)}


@functools.lru_cache(256)
def _format_of(kind: type) -> str:
    for base in kind.__mro__:
        for module, format in _FORMATS_BY_MODULE.items():
            if base.__module__.startswith(module):
                return format
    raise TypeError(
        f"cannot bill a {kind.__name__}: give a Usage, an object of the OpenAI, Anthropic or Google Gen AI SDK,"
        " or provider_usage(format, json)"
    )


def _without_content(value: Any) -> Any:
    if isinstance(value, str):
        return value[:_LONGEST_TEXT]
    if isinstance(value, list):
        return [_without_content(item) for item in value]
    if isinstance(value, dict):
        return {name: _without_content(item) for name, item in value.items() if name not in _CONTENT}
    if hasattr(value, "model_dump"):
        fields = value.model_dump(mode="json", by_alias=True, exclude_none=True, exclude=set(_CONTENT), warnings=False)
        return _without_content(fields)
    return value
