"""Anthropic's Messages API, whose input_tokens leaves out the cache."""

from libc.stdint cimport int64_t

from quotad.codec.memory cimport allocate, literal
from quotad.codec.messages cimport StringEntry, Usage
from quotad.pricing.providers.tally cimport Completion, Prompt, count, prompt_of

import msgspec

from quotad.pricing.providers.shape import Count, Shape, Unreadable, decoder_of


class WriteLifetimes(Shape):
    ephemeral_5m_input_tokens: Count = None
    ephemeral_1h_input_tokens: Count = None


class Counts(Shape):
    input_tokens: Count = None
    cache_creation_input_tokens: Count = None
    cache_read_input_tokens: Count = None
    cache_creation: WriteLifetimes | None = None
    output_tokens: Count = None


class Iteration(Counts):
    type: str | None = None
    model: str | None = None


class OutputDetails(Shape):
    thinking_tokens: Count = None


class ServerTools(Shape):
    free = ("web_fetch_requests", "tool_search_requests")
    web_search_requests: Count = None


class MessageUsage(Counts):
    free = ("total_tokens",)
    service_tier: str | None = None
    inference_geo: str | None = None
    output_tokens_details: OutputDetails | None = None
    server_tool_use: ServerTools | None = None
    iterations: list[Iteration] | None = None
    speed: str | None = None
    input_tokens_details: Shape | None = None  # A sign of OpenAI's format.


class Refusal(Shape):
    category: str | None = None


class Hop(Shape):
    model: str | None = None


class Block(Shape, rename={"declined_by": "from"}):
    declined_by: Hop | None = None
    trigger: Refusal | None = None


class Message(Shape):
    usage: MessageUsage | None = None
    content: list[Block] | None = None
    stop_reason: str | None = None
    stop_details: Refusal | None = None


class BatchResult(Shape):
    message: Message | None = None


class Document(MessageUsage):
    """A usage object, a message, an event of a stream, or a line of a batch's results."""

    usage: MessageUsage | None = None
    type: str | None = None
    content: list[Block] | None = None
    stop_reason: str | None = None
    stop_details: Refusal | None = None
    message: Message | None = None
    content_block: Block | None = None
    delta: Message | None = None
    result: BatchResult | None = None


cdef object decode = decoder_of(Document | list[Document])

# An attempt that is declined before any output is free, except in these categories.
cdef frozenset BILLED_REFUSALS = frozenset(("bio", "frontier_llm", "reasoning_extraction"))


cdef int read_anthropic(object json, Tally tally) except -1:
    document = decode(json)
    if type(document) is list:
        document = merge_events(document)
    elif document.result is not None and document.result.message is not None:
        document = Document(**msgspec.structs.asdict(document.result.message))
        tally.set_tier("batch")
    usage = usage_of(document)
    if usage.input_tokens is None:
        check_counts_without_input(document, usage)
    if usage.input_tokens_details is not None and usage.cache_read_input_tokens is None:
        raise Unreadable("it has input_tokens_details, which belongs to USAGE_FORMAT_OPENAI_RESPONSES")

    iterations = usage.iterations
    tally.is_free = document.stop_reason == "refusal" and is_free_refusal(document, usage)
    if not (iterations and add_iterations(iterations, document.content, tally) or tally.is_free):
        details = usage.output_tokens_details
        add_counts(usage, 0 if details is None else count(tally, details.thinking_tokens), tally.usage, tally)
    tools = usage.server_tool_use
    if tools is not None:
        tally.add_tool_calls("web_search", count(tally, tools.web_search_requests))
    # Priority Tier is capacity bought ahead, which tokens use up at the standard prices. Fast mode is what costs more.
    if usage.service_tier != "priority":
        tally.set_tier(usage.service_tier)
    tally.set_tier(usage.speed)
    if usage.inference_geo == "us":
        add_us_surcharge(tally)
    return 0


cdef bint is_free_refusal(object message, object usage) except -1:
    details = message.stop_details
    return not usage.output_tokens and (details is None or details.category not in BILLED_REFUSALS)


cdef object usage_of(object document):
    usage = document.usage
    if usage is None and document.message is not None:
        usage = document.message.usage
    return usage or document


cdef object merge_events(list events):
    """The message that a stream's events add up to. Counts are cumulative, and a 0 does not undo an earlier one.

    It does beside `iterations`, where the earlier count has moved into a compaction's entry.
    """
    usage = MessageUsage()
    merged = Document(usage=usage, type="message_stop", content=[])
    for event in events:
        latest = usage_of(event)
        for field in MessageUsage.__struct_fields__:
            value = getattr(latest, field)
            if value is not None and (getattr(usage, field) is None or latest.iterations or not is_zero(value)):
                setattr(usage, field, value)
        if event.content_block is not None:
            merged.content.append(event.content_block)
        if event.delta is not None and event.delta.stop_reason is not None:
            merged.stop_reason, merged.stop_details = event.delta.stop_reason, event.delta.stop_details
            if merged.stop_reason == "refusal" and latest.output_tokens == 0:
                usage.output_tokens = 0
    return merged


cdef bint is_zero(object value) except -1:
    return not (any(msgspec.structs.astuple(value)) if isinstance(value, Shape) else value)


cdef int check_counts_without_input(object document, object usage) except -1:
    if usage.output_tokens is usage.cache_read_input_tokens is usage.cache_creation_input_tokens is None:
        raise Unreadable("it has no input_tokens or output_tokens")
    if document.type in ("message_delta", "message_stop"):
        raise Unreadable("the stream's events have no input_tokens: send the array [message_start, message_delta]")
    return 0


cdef int add_counts(object counts, int64_t thinking_tokens, Usage* usage, Tally tally) except -1:
    cdef Prompt prompt = prompt_of(count(tally, counts.input_tokens))
    prompt.cached = count(tally, counts.cache_read_input_tokens)
    prompt.written = count(tally, counts.cache_creation_input_tokens)
    lifetimes = counts.cache_creation
    if lifetimes is not None:
        prompt.written_1h = count(tally, lifetimes.ephemeral_1h_input_tokens)
        if counts.cache_creation_input_tokens is None:
            prompt.written = prompt.written_1h + count(tally, lifetimes.ephemeral_5m_input_tokens)
    prompt.total += prompt.cached + prompt.written
    tally.add_prompt(usage, prompt)
    tally.add_completion(usage, Completion(count(tally, counts.output_tokens), thinking_tokens, 0, 0))
    return 0


cdef bint add_iterations(list iterations, list blocks, Tally tally) except -1:
    """Adds what the top-level counts leave out. Returns whether that covered the top-level counts too.

    It does after a fallback: they are then another model's, and each attempt is billed as the model that ran it.
    """
    cdef bint fell_back = any([iteration.type == "fallback_message" for iteration in iterations])
    cdef set billed_refusers = {
        block.declined_by.model
        for block in blocks or ()
        if block.declined_by is not None and block.trigger is not None and block.trigger.category in BILLED_REFUSALS
    }
    for iteration in iterations:
        if (iteration.type or "message") == "message":
            if not fell_back or not (iteration.output_tokens or iteration.model in billed_refusers):
                continue
        elif tally.is_free and iteration is iterations[-1] and iteration.type == "fallback_message":
            continue
        add_counts(iteration, 0, tally.add_other_model(iteration.model) if iteration.model else tally.usage, tally)
    return fell_back


cdef int add_us_surcharge(Tally tally) except -1:
    """Inference that is kept within the US costs 1.1 times every token price."""
    cdef Usage* usage = tally.usage
    cdef size_t index
    usage.multipliers = <StringEntry*>allocate(tally.arena, sizeof(StringEntry))
    usage.multipliers.key, usage.multipliers.value = literal(b"inference_geo"), literal(b"1.1")
    usage.multipliers_count = 1
    for index in range(usage.other_models_count):
        usage.other_models[index].usage.multipliers = usage.multipliers
        usage.other_models[index].usage.multipliers_count = 1
    return 0
