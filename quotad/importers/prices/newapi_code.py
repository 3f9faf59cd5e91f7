"""The prices that are in new-api's code, and so in none of its exports."""

import re
from typing import NamedTuple, TypeVar

from quotad.pricing import defaults
from quotad.pricing.schema import Numbers

Value = TypeVar("Value")


class Completion(NamedTuple):
    ratio: str
    # Whether it overrides the operator's own entry.
    locked: bool = False


# In each table, the first pattern that matches at the start of a model's name applies.
_COMPLETIONS = {
    r".*-(all|gizmo-\*)$": Completion("2"),
    r"gpt-4o-2024-05-13$|gpt-4-turbo|gpt-4-110[56]$|chatgpt-4o-latest$": Completion("3", True),
    r"gpt-4o-mini-tts": Completion("20"),
    r"gpt-4o": Completion("4"),
    r"gpt-5[^.]*$": Completion("8", True),
    r"gpt-5\.4-nano": Completion("6.25", True),
    r"gpt-5\.4": Completion("6", True),
    r"gpt-5": Completion("6"),
    r"gpt-4\.5-preview": Completion("2", True),
    r"gpt-": Completion("2"),
    r"o1|o3|gemini-1\.5|gemini-2\.0|command-r(-plus)?-08-2024$": Completion("4", True),
    r".*claude-(3|(sonnet|opus|haiku)-4)|command-r-plus$": Completion("5", True),
    r"mistral-|command-r$": Completion("3", True),
    r"gemini-2\.5-pro": Completion("8"),
    r"gemini-2\.5-flash-(lite|preview.*-nothinking$)": Completion("4"),
    r"gemini-2\.5-flash-preview": Completion("23.333333333333332"),
    r"gemini-2\.5-flash|gemini-robotics-er-1\.5": Completion("8.333333333333334"),
    r"gemini-3-pro-image": Completion("60"),
    r"gemini-3-pro": Completion("6"),
    r"gemini-|command": Completion("4"),
    r"ERNIE-(Speed-|Lite-|Character|Functions)|llama3-8b-8192$": Completion("2", True),
    r"llama2-70b-4096$": Completion("1.25", True),
    r"llama3-70b-8192$": Completion("1.3389830508474576", True),
}
# Dollars per million tokens.
_AUDIO_INPUT_PRICES = {
    r"gemini-2\.5-flash-preview-native-audio": "3",
    r"gemini-2\.5-flash-preview-lite": "0.5",
    r"gemini-2\.5-flash|gemini-robotics-er-1\.5": "1",
    r"gemini-2\.0-flash": "0.7",
}

# Each is some Usage.options, and what they multiply ModelPrice by.
Factors = list[tuple[dict[str, str], str]]


def _by(option: str, factors: Numbers, **others: str) -> Factors:
    return [({option: value, **others}, factor) for value, factor in factors.items()]


def _wide(factor: str) -> Numbers:
    return dict.fromkeys(("1792x1024", "1024x1792"), factor)


_DALL_E_SIZES = _by("size", {"256x256": "0.4", "512x512": "0.45", **_wide("2")})
_FACTORS: dict[str, Factors] = {
    r"dall-e-3$": [*_by("size", _wide("3"), quality="hd"), *_by("quality", {"hd": "2"}), *_by("size", _wide("2"))],
    r"dall-e": _DALL_E_SIZES,
    r"sora-": _by("size", _wide("1.666667")),
    r"veo-3\.1-fast-generate": _by("resolution", {"4k": "2.333333"}),
    r"veo-3\.1": _by("resolution", {"4k": "1.5"}),
    r"veo-": [],
    r"wan2\.6-i2v$": _by("resolution", {"1080p": "1.6666666666666667"}),
    r"wan2\.5-[ti]2v-preview$": _by("resolution", {"720p": "2", "1080p": "3.3333333333333335"}),
    r"wan2\.2-[ti]2v-plus$": _by("resolution", {"1080p": "5"}),
    r"wan2\.2-kf2v-flash$": _by("resolution", {"720p": "2", "1080p": "4.8"}),
    r"wan2\.2-i2v-flash$": _by("resolution", {"720p": "2"}),
    r"wan2\.2-s2v$": _by("resolution", {"720p": "1.8"}),
}

# What an option holds until the operator first saves it.
UNSAVED_OPTIONS: dict[str, Numbers] = {
    "CompletionRatio": {"gpt-4o-gizmo-*": "3", "gpt-image-1": "8"},
    "ImageRatio": {"gpt-image-1": "2"},
    "AudioRatio": {
        "gpt-4o-audio-preview": "16",
        "gpt-4o-mini-audio-preview": "66.67",
        "gpt-4o-realtime-preview": "8",
        "gpt-4o-mini-realtime-preview": "16.67",
        "gpt-4o-mini-tts": "25",
    },
    "AudioCompletionRatio": {
        **dict.fromkeys(("gpt-4o-realtime", "gpt-4o-mini-realtime"), "2"),
        **dict.fromkeys(("tts-1", "tts-1-hd", "tts-1-1106", "tts-1-hd-1106"), "0"),
        "gpt-4o-mini-tts": "1",
    },
}
TOOL_PRICES = defaults.TOOL_PRICES | {f"web_search_preview:{name}-mini*": "25" for name in ("gpt-4o", "gpt-4.1")}
# A chat model that always searches pays for one call of this tool with each request.
SEARCH_MODEL_TOOL = "web_search_preview"
AUDIO_TOKENS_A_MINUTE = 1000


def completion(name: str) -> Completion | None:
    return _first(_COMPLETIONS, name)


def audio_input_price(name: str) -> str | None:
    return _first(_AUDIO_INPUT_PRICES, name)


def size_factors(name: str) -> Factors | None:
    """None if they are not known."""
    return _first(_FACTORS, name)


def always_searches(name: str) -> bool:
    return name.endswith("search-preview")


def can_ground(name: str) -> bool:
    return "gemini" in name and not re.search("embedding|tts", name)


def transcribes(name: str) -> bool:
    return bool(re.search(r"whisper|transcri|sensevoice|\basr\b", name, re.IGNORECASE))


def is_priced_by_the_second(name: str) -> bool:
    return bool(re.match(r"sora-|veo-|wanx?2\.\d+-(t2v|i2v|kf2v|s2v)", name))


def _first(table: dict[str, Value], name: str) -> Value | None:
    return next((value for pattern, value in table.items() if re.match(pattern, name)), None)
