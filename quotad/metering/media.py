"""Estimates for images and audio, whose output cannot be capped."""

import re
import struct

from quotad.metering.tokens import ATTACHMENT_TOKENS, BYTES_A_TOKEN, tokens_in
from quotad.v1.usage_pb2 import Usage

# Of OpenAI's largest size.
IMAGE_TOKENS = {"low": 408, "medium": 1584}
LARGEST_IMAGE_TOKENS = 6240
USUAL_PIXELS = 1024 * 1024
SPOKEN_CHARACTERS_A_SECOND = 15
AUDIO_TOKENS_A_SECOND = 20
COMPRESSED_BYTES_A_SECOND = 16_000
_WAV_HEAD = struct.Struct("<4s4x8s12xI")


def image_estimate(prompt: str, quality: str, size: str, count: int, input_images: int) -> Usage:
    sides = re.fullmatch(r"([0-9]{1,5})x([0-9]{1,5})", size)
    return Usage(
        input_tokens=tokens_in(len(prompt.encode())),
        image_input_tokens=input_images * ATTACHMENT_TOKENS,
        image_output_tokens=count * IMAGE_TOKENS.get(quality, LARGEST_IMAGE_TOKENS),
        calls=count,
        pixels=int(sides[1]) * int(sides[2]) if sides else USUAL_PIXELS,
        options={name: value for name, value in (("size", size), ("quality", quality)) if value},
    )


def speech_estimate(model: str, text: str, speed: float) -> Usage:
    seconds = len(text) / SPOKEN_CHARACTERS_A_SECOND / speed
    if not re.search("gpt-|gemini", model):  # The others are priced by the character.
        return _lasting(seconds, characters=len(text))
    audio_tokens = round(seconds * AUDIO_TOKENS_A_SECOND)
    return _lasting(seconds, input_tokens=tokens_in(len(text.encode())), audio_output_tokens=audio_tokens)


def transcription_estimate(seconds: float) -> Usage:
    text_tokens = tokens_in(round(seconds * SPOKEN_CHARACTERS_A_SECOND))
    return _lasting(seconds, audio_input_tokens=round(seconds * AUDIO_TOKENS_A_SECOND), output_tokens=text_tokens)


def transcription_of(text_tokens: int) -> Usage:
    return transcription_estimate(text_tokens * BYTES_A_TOKEN / SPOKEN_CHARACTERS_A_SECOND)


def seconds_of(audio: memoryview) -> float:
    riff, wave, bytes_a_second = _WAV_HEAD.unpack_from(bytes(audio[: _WAV_HEAD.size]).ljust(_WAV_HEAD.size))
    is_wav = (riff, wave) == (b"RIFF", b"WAVEfmt ") and 8000 <= bytes_a_second <= 384_000
    return len(audio) / (int(bytes_a_second) if is_wav else COMPRESSED_BYTES_A_SECOND)


def _lasting(seconds: float, **counts: int) -> Usage:
    usage = Usage(**counts)  # type: ignore[arg-type]
    usage.duration.FromMilliseconds(max(1, round(seconds * 1000)))
    return usage
