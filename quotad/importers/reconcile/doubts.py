"""What a log cannot show and a provider's response can, so that Commit may charge other than a row predicts."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from quotad.importers.prices import newapi_code
from quotad.importers.reconcile.rows import Details, Row
from quotad.pricing.catalogue import Listing
from quotad.pricing.schema import SERVICE_TIERS
from quotad.v1.usage_pb2 import Usage

TEXTS = {
    "inference_geo": 'if Anthropic reported inference_geo "us", which costs 10% more and which new-api ignores',
    "google_search": "if each made one Google search that new-api did not bill",
    "service_tier": "if the provider said that it served another tier",
    "request_options": "if Commit is not told the size, quality or resolution, which a response may not state",
    "audio_cache": "if the input was cached, which new-api does not log for audio",
    "estimated_usage": "rests on new-api's own count, as the response had none: quotad needs an estimate too",
}


@dataclass
class Doubt:
    rows: int = 0
    # The change in the charges if it held for every one of the rows.
    at_stake: int = 0
    models: set[str] = field(default_factory=set)


def other_usages(row: Row, details: Details, usage: Usage, listing: Listing) -> Iterator[tuple[str, Usage]]:
    """Each is a doubt's code, and a usage that would have left the same row."""

    def changed(change: Callable[[Usage], object]) -> Usage:
        copy = Usage()
        copy.CopyFrom(usage)
        change(copy)
        return copy

    name = row.model_name
    if details.prompt_excludes_cache:
        yield "inference_geo", changed(lambda other: other.multipliers.update(inference_geo="1.1"))
    # Before Gemini 3, Google too bills one search a request.
    searches = usage.tool_calls.get("google_search", 0)
    if newapi_code.can_ground(name) and not (searches and name.startswith(("gemini-1.", "gemini-2."))):
        yield "google_search", changed(lambda other: other.tool_calls.update(google_search=searches + 1))
    for tier in {tier.rule.service_tier for tier in listing.tiers if tier.rule.service_tier}:
        yield "service_tier", at_tier(usage, tier)
    if usage.options:
        yield "request_options", changed(lambda other: other.options.clear())
    if details.is_audio and usage.audio_input_tokens and not details.cache_tokens:
        yield "audio_cache", changed(_cache_input)


def at_tier(usage: Usage, tier: str) -> Usage:
    other = Usage(service_tier=SERVICE_TIERS.index(tier))  # type: ignore[arg-type]
    other.MergeFrom(usage)
    return other


def _cache_input(usage: Usage) -> None:
    usage.cache_read_tokens, usage.cached_audio_tokens = usage.input_tokens, usage.audio_input_tokens
    usage.input_tokens = usage.audio_input_tokens = 0
