"""Bedrock's Converse API, whose inputTokens leaves out the cache."""

from quotad.pricing.providers.tally cimport Prompt, count, prompt_of

from quotad.pricing.providers.shape import CamelShape, Count, Unreadable, decoder_of


class CacheWrite(CamelShape):
    ttl: str | None = None
    input_tokens: Count = None


class ConverseUsage(CamelShape):
    free = ("totalTokens",)
    input_tokens: Count = None
    output_tokens: Count = None
    cache_read_input_tokens: Count = None
    cache_read_input_token_count: Count = None  # The ...TokenCount fields are duplicates.
    cache_write_input_tokens: Count = None
    cache_write_input_token_count: Count = None
    cache_details: list[CacheWrite] | None = None


class Tier(CamelShape):
    type: str | None = None


class Response(ConverseUsage):
    usage: ConverseUsage | None = None
    service_tier: Tier | None = None


class Document(Response):
    metadata: Response | None = None  # The last event of a stream.


cdef object decode = decoder_of(Document)


cdef int read_bedrock(object json, Tally tally) except -1:
    response = decode(json)
    response = response.metadata or response
    usage = response.usage or response
    input_tokens, output_tokens = usage.input_tokens, usage.output_tokens
    if input_tokens is None and output_tokens is None:
        raise Unreadable("it has no inputTokens or outputTokens")

    cdef Prompt prompt = prompt_of(count(tally, input_tokens))
    prompt.cached = max(count(tally, usage.cache_read_input_tokens), count(tally, usage.cache_read_input_token_count))
    prompt.written = max(
        count(tally, usage.cache_write_input_tokens), count(tally, usage.cache_write_input_token_count)
    )
    for write in usage.cache_details or ():
        if write.ttl == "1h":
            prompt.written_1h += count(tally, write.input_tokens)
    prompt.total += prompt.cached + prompt.written
    tally.add_prompt(tally.usage, prompt)
    tally.usage.output_tokens = count(tally, output_tokens)
    if response.service_tier is not None:
        tally.set_tier(response.service_tier.type)
    return 0
