"""Recorded usage objects against genai-prices' reading of them, a second implementation.

Where we differ, a rule below says why, and works out the difference from the provider's object.
"""

import json
from collections import Counter
from pathlib import Path

import pytest

from quotad.pricing.providers.reader import read_usage
from quotad.refusals import Refused
from quotad.v1.provider_usage_pb2 import UsageFormat
from quotad.v1.usage_pb2 import SERVICE_TIER_FLEX, SERVICE_TIER_UNSPECIFIED

RECORDINGS = Path(__file__).parents[2].parent / "shared/data/usage/recorded_usage.jsonl"
FORMATS = {
    "chat": "OPENAI_CHAT",
    "xai_grpc": "OPENAI_CHAT",
    "embeddings": "OPENAI_EMBEDDINGS",
    "responses": "OPENAI_RESPONSES",
    "realtime": "OPENAI_REALTIME",
    "transcription": "OPENAI_TRANSCRIPTION",
    "messages": "ANTHROPIC",
    "converse": "BEDROCK_CONVERSE",
    "gemini": "GEMINI",
    "gemini_live": "GEMINI",
    "gemini_embed": "GEMINI",
    "cohere_chat": "COHERE",
}
# genai-prices' names for totals that include their subsets, and the fields of Usage that make up each.
TOTALS = {
    "input_tokens": (
        [
            "input",
            "cache_read",
            "cache_write",
            "cache_write_1h",
            "audio_input",
            "cached_audio",
            "image_input",
            "cached_image",
        ]
    ),
    "cache_read_tokens": ["cache_read", "cached_audio", "cached_image"],
    "cache_write_tokens": ["cache_write", "cache_write_1h"],
    "cache_write_1h_tokens": ["cache_write_1h"],
    "input_audio_tokens": ["audio_input", "cached_audio"],
    "cache_audio_read_tokens": ["cached_audio"],
    "input_image_tokens": ["image_input", "cached_image"],
    "cache_image_read_tokens": ["cached_image"],
    "output_tokens": ["output", "reasoning", "audio_output", "image_output"],
    "output_reasoning_tokens": ["reasoning"],
    "output_audio_tokens": ["audio_output"],
    "output_image_tokens": ["image_output"],
}


@pytest.fixture(scope="module")
def rows():
    if not RECORDINGS.exists():
        pytest.skip(f"{RECORDINGS} is absent")
    return [json.loads(line) for line in RECORDINGS.read_text().splitlines()]


def read(row, document):
    return read_usage(UsageFormat.Value("USAGE_FORMAT_" + FORMATS[row["api"]]), json.dumps(document))


def totals_of(usage):
    totals = Counter({name: sum(getattr(usage, f"{kind}_tokens") for kind in kinds) for name, kinds in TOTALS.items()})
    totals.update(web_searches=usage.tool_calls.get("web_search", 0), audio_seconds=usage.duration.seconds)
    return sum((totals_of(other.usage) for other in usage.other_models), +totals)


def video_frames_are_images(usage, theirs):
    theirs["input_image_tokens"] += theirs["input_video_tokens"]
    theirs["input_image_tokens"] += (usage.get("prompt_tokens_details") or {}).get("video_tokens", 0)
    theirs["cache_image_read_tokens"] += theirs["cache_video_read_tokens"]


def live_says_response_token_count(usage, theirs):
    theirs["output_tokens"] += usage.get("responseTokenCount", 0)
    details = usage.get("responseTokensDetails", [])
    theirs["output_audio_tokens"] += sum(part["tokenCount"] for part in details if part["modality"] == "AUDIO")


def mistral_says_num_cached_tokens(usage, theirs):
    theirs["cache_read_tokens"] += usage.get("num_cached_tokens", 0)


def reasoning_is_only_in_the_total(usage, theirs):
    if "completion_tokens" in usage:
        surplus = usage["total_tokens"] - theirs["input_tokens"] - theirs["output_tokens"]
        theirs.update(output_tokens=surplus, output_reasoning_tokens=surplus)


def compaction_and_advisors_are_outside_the_top_level(usage, theirs):
    for part in usage.get("iterations", []):
        if part["type"] in ("compaction", "advisor_message"):
            reads, writes = part["cache_read_input_tokens"], part["cache_creation_input_tokens"]
            theirs.update(input_tokens=part["input_tokens"] + reads + writes, output_tokens=part["output_tokens"])
            theirs.update(cache_read_tokens=reads, cache_write_tokens=writes)


def searches_are_billed(usage, theirs):
    theirs["web_searches"] += usage.get("server_side_tools_used", []).count("SERVER_SIDE_TOOL_WEB_SEARCH")
    theirs["web_searches"] += usage.get("server_tool_use_details", {}).get("web_search_requests", 0)


def parts_are_clamped_to_their_totals(usage, theirs):
    theirs["cache_read_tokens"] = min(theirs["cache_read_tokens"], theirs["input_tokens"])
    uncached = theirs["input_tokens"] - theirs["cache_read_tokens"]
    theirs["cache_write_tokens"] = min(theirs["cache_write_tokens"], uncached)
    theirs["output_reasoning_tokens"] = min(theirs["output_reasoning_tokens"], theirs["output_tokens"])


def realtime_counts_reasoning(usage, theirs):
    theirs["output_reasoning_tokens"] += usage.get("output_token_details", {}).get("reasoning_tokens", 0)


def xai_counts_images(usage, theirs):
    if images := usage.get("prompt_image_tokens"):
        theirs["input_image_tokens"] = images
        theirs["cache_image_read_tokens"] = max(0, theirs["cache_read_tokens"] - usage["prompt_text_tokens"])


def voyage_gives_only_a_total(usage, theirs):
    if usage.keys() == {"total_tokens"}:
        theirs["input_tokens"] = usage["total_tokens"]


def transcriptions_have_no_second_reading(usage, theirs):
    if usage.get("type") == "duration":
        theirs["audio_seconds"] = usage["seconds"]
    elif usage.get("type") == "tokens":
        theirs.update(input_tokens=usage["input_tokens"], output_tokens=usage["output_tokens"])
        theirs["input_audio_tokens"] = usage["input_token_details"]["audio_tokens"]


RULES = [
    video_frames_are_images,
    live_says_response_token_count,
    mistral_says_num_cached_tokens,
    reasoning_is_only_in_the_total,
    compaction_and_advisors_are_outside_the_top_level,
    searches_are_billed,
    parts_are_clamped_to_their_totals,
    realtime_counts_reasoning,
    xai_counts_images,
    voyage_gives_only_a_total,
    transcriptions_have_no_second_reading,
]
CONTRADICTIONS = {"cached_exceeds_input", "reasoning_exceeds_output", "cache_read_plus_write_exceeds_input"}


def test_each_row_agrees_or_differs_by_a_rule(rows):
    for row in rows:
        if "no_counts" in row["flags"]:
            with pytest.raises(Refused, match="it has no"):
                read(row, row["usage"])
            continue
        theirs = Counter(row.get("genai_prices", {}).get("tokens"))
        for rule in RULES:
            rule(row["usage"], theirs)
        usage, clamped = read(row, row["usage"])
        compared = (*TOTALS, "web_searches", "audio_seconds")
        assert totals_of(usage) == Counter({name: theirs[name] for name in compared}), row["id"]
        assert clamped == bool(CONTRADICTIONS.intersection(row["flags"])), row["id"]


def test_a_whole_response_gives_the_same_counts_and_its_tier(rows):
    for row in rows:
        if "no_counts" not in row["flags"]:
            key = "usageMetadata" if FORMATS[row["api"]] == "GEMINI" else "usage"
            whole, _ = read(row, {"id": "a", "service_tier": row.get("service_tier"), key: row["usage"]})
            assert totals_of(whole) == totals_of(read(row, row["usage"])[0]), row["id"]
            tier = SERVICE_TIER_FLEX if "non_standard_tier" in row["flags"] else SERVICE_TIER_UNSPECIFIED
            assert whole.service_tier == tier, row["id"]


def test_stream_events_give_the_same_usage_as_the_final_message(rows):
    streams = [row for row in rows if "stream_events" in row]
    assert streams
    for row in streams:
        events = [
            {"type": "message_start", "message": {"usage": row["stream_events"]["message_start"]}},
            {"type": "message_delta", "usage": row["stream_events"].get("message_delta")},
        ]
        assert read(row, events) == read(row, row["usage"]), row["id"]
