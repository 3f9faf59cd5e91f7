"""What each of LiteLLM's routes may use, and what it did use."""

from dataclasses import dataclass
from typing import Any

from quotad.client import Usage, provider_usage
from quotad.v1.provider_usage_pb2 import ProviderUsage

BYTES_A_TOKEN = 4
ATTACHMENT_TOKENS = 1000
_INPUT_FIELDS = ("messages", "prompt", "input", "system", "instructions", "tools", "functions", "response_format")
_ATTACHMENTS = ("image", "image_url", "input_image", "input_audio", "file", "input_file", "document", "video_url")
_COUNTS = ("prompt_tokens", "completion_tokens", "input_tokens", "output_tokens", "total_tokens")


@dataclass(frozen=True)
class Route:
    format: str  # Of its usage, unless LiteLLM has rewritten that as a chat's.
    limit_fields: tuple[str, ...] = ()  # The first is set if the request has none.


# By LiteLLM's call type.
ROUTES = {
    "acompletion": Route("openai_chat", ("max_tokens", "max_completion_tokens")),
    "atext_completion": Route("openai_chat", ("max_tokens",)),
    "aresponses": Route("openai_responses", ("max_output_tokens",)),
    "anthropic_messages": Route("anthropic", ("max_tokens",)),
    "aembedding": Route("openai_embeddings"),
}
FREE_CALLS = ("moderation", "amoderation", "aget_responses", "adelete_responses", "alist_input_items")


class BadRequest(ValueError):
    pass


def input_tokens(request: dict[str, Any]) -> int:
    """A guess from the size, since a tokenizer is slow and may need a download. Commit has the real count."""
    return tokens_in([request.get(field) for field in _INPUT_FIELDS])


def tokens_in(content: Any) -> int:
    size, unread = 0, [content]
    while unread:
        part = unread.pop()
        if isinstance(part, str):
            size += len(part.encode(errors="replace"))
        elif isinstance(part, list):
            unread += part
        elif isinstance(part, dict):
            if part.get("type") in _ATTACHMENTS:
                size += ATTACHMENT_TOKENS * BYTES_A_TOKEN
            else:
                unread += part.values()
        elif part is not None:  # A token's number, or a schema's.
            size += BYTES_A_TOKEN
    return -(-size // BYTES_A_TOKEN)


def answers_in(request: dict[str, Any]) -> int:
    """How many answers the provider writes, each up to the output limit."""
    prompts = request.get("prompt")
    several = isinstance(prompts, list) and prompts and not isinstance(prompts[0], int)
    return max(_stated(request, ("n", "best_of")), default=1) * (len(request["prompt"]) if several else 1)


def output_limit(request: dict[str, Any], route: Route) -> int | None:
    return max(_stated(request, route.limit_fields), default=None)


def cap_output(request: dict[str, Any], route: Route, limit: int) -> None:
    if route.limit_fields and output_limit(request, route) is None:
        request[route.limit_fields[0]] = limit
    for fields in _layers(request):
        for name in route.limit_fields:
            if fields.get(name) is not None:
                fields[name] = min(fields[name], limit)


def _layers(request: dict[str, Any]) -> list[dict[str, Any]]:
    """LiteLLM lays `extra_body` over the request that it sends."""
    return [fields for fields in (request, request.get("extra_body")) if isinstance(fields, dict)]


def _stated(request: dict[str, Any], names: tuple[str, ...]) -> list[int]:
    stated = [(name, fields[name]) for fields in _layers(request) for name in names if fields.get(name) is not None]
    for name, value in stated:
        if type(value) is not int or not 0 < value < 1 << 31:
            raise BadRequest(f"{name} must be a whole number from 1 to {(1 << 31) - 1}")
    return [value for _, value in stated]


def field_of(holder: Any, name: str) -> Any:
    """LiteLLM's responses are models on some routes, and dicts on others."""
    return holder.get(name) if isinstance(holder, dict) else getattr(holder, name, None)


def reported_usage(response: Any, route: Route) -> ProviderUsage | None:
    """None if the provider gave no counts. LiteLLM then fills in zeros, which must not make the request free."""
    usage = field_of(response, "usage")
    if not any(field_of(usage, name) for name in _COUNTS):
        return None
    if field_of(usage, "prompt_tokens") is not None and route.limit_fields:
        return provider_usage("openai_chat", {"usage": usage, "service_tier": field_of(response, "service_tier")})
    return provider_usage(route.format, response if route.limit_fields else {"usage": usage})


def guessed_usage(prompt_tokens: int, response: Any) -> Usage:
    parts = field_of(response, "choices") or field_of(response, "output") or field_of(response, "content") or []
    answer = [part.model_dump(exclude_none=True) if hasattr(part, "model_dump") else part for part in parts]
    return Usage(input_tokens=prompt_tokens, output_tokens=tokens_in(answer))
