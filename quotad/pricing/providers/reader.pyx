"""Hands a provider's JSON to the reader of its format, and turns every failure into a refusal."""

from cpython.buffer cimport PyBUF_READ
from cpython.memoryview cimport PyMemoryView_FromMemory

from quotad.codec cimport messages
from quotad.codec.memory cimport Buffer, text_of
from quotad.pricing.providers.anthropic cimport read_anthropic
from quotad.pricing.providers.bedrock cimport read_bedrock
from quotad.pricing.providers.chat cimport read_chat
from quotad.pricing.providers.cohere cimport read_cohere
from quotad.pricing.providers.gemini cimport read_gemini
from quotad.pricing.providers.responses cimport read_images, read_responses, read_transcription
from quotad.pricing.providers.tally cimport Tally, new_tally

import re

import msgspec

from quotad.pricing.providers import shape
from quotad.refusals import Refused
from quotad.v1 import provider_usage_pb2, usage_pb2

ctypedef int (*FormatReader)(object json, Tally tally) except -1

cdef size_t MAX_JSON_BYTES = shape.MAX_JSON_BYTES
cdef object SURROGATE_ESCAPE = re.compile(rb"u(?<=\\u)[dD][89a-fA-F][0-9a-fA-F]{2}")


cdef FormatReader reader_of(int format) noexcept:
    if format in (messages.USAGE_FORMAT_OPENAI_CHAT, messages.USAGE_FORMAT_OPENAI_EMBEDDINGS):
        return read_chat
    if format in (messages.USAGE_FORMAT_OPENAI_RESPONSES, messages.USAGE_FORMAT_OPENAI_REALTIME):
        return read_responses
    if format == messages.USAGE_FORMAT_ANTHROPIC:
        return read_anthropic
    if format == messages.USAGE_FORMAT_GEMINI:
        return read_gemini
    if format == messages.USAGE_FORMAT_BEDROCK_CONVERSE:
        return read_bedrock
    if format == messages.USAGE_FORMAT_OPENAI_IMAGES:
        return read_images
    if format == messages.USAGE_FORMAT_OPENAI_TRANSCRIPTION:
        return read_transcription
    if format == messages.USAGE_FORMAT_COHERE:
        return read_cohere
    return NULL


cdef Usage* read_provider_usage(const ProviderUsage* given, Arena arena, bint* clamped) except NULL:
    cdef FormatReader read = reader_of(given.format)
    if read == NULL:
        cause = f"{given.format} is not one that this version reads" if given.format else "is not set"
        raise Refused("INVALID_USAGE", f"provider_usage.format {cause}")
    if given.json.size == 0:
        raise unreadable(given, "it is empty")
    if given.json.size > MAX_JSON_BYTES:
        raise unreadable(given, f"it is over {MAX_JSON_BYTES >> 20} MiB")
    cdef Tally tally
    try:
        tally = new_tally(arena)
        read_json(read, PyMemoryView_FromMemory(<char*>given.json.data, given.json.size, PyBUF_READ), tally)
        clamped[0] = tally.clamped
        return tally.finish()
    except RecursionError:
        raise unreadable(given, "it is nested too deeply") from None
    except (ValueError, msgspec.MsgspecError) as error:  # Unreadable and a full arena are ValueErrors.
        raise unreadable(given, str(error)) from None


cdef int read_json(FormatReader read, object json, Tally tally) except -1:
    try:
        return read(json, tally)
    except msgspec.DecodeError:
        # JSON allows half of a surrogate pair, and msgspec does not. Text cut off inside an emoji is still billed.
        return read(SURROGATE_ESCAPE.sub(b"u002a", json), tally)


cdef object unreadable(const ProviderUsage* given, str cause):
    format_name = provider_usage_pb2.UsageFormat.Name(given.format)
    return Refused("INVALID_USAGE", f"provider_usage.json cannot be read as {format_name}: {cause}")


def read_usage(int format, json):
    """Reads a provider's JSON, as str or UTF-8 bytes. Returns its Usage, and whether any count was clamped."""
    cdef bytes encoded = json.encode(errors="replace") if isinstance(json, str) else <bytes?>json
    cdef ProviderUsage given
    given.format, given.json = format, text_of(encoded)
    cdef Arena arena = Arena()
    cdef Buffer out = Buffer()
    cdef bint clamped = False
    messages.encode_Usage(read_provider_usage(&given, arena, &clamped), out)
    return usage_pb2.Usage.FromString(out.take()), clamped
