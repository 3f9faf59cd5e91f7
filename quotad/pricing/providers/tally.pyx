"""Builds a Usage from counts that overlap, and notes when they contradict each other."""

cimport cython

from quotad.codec.memory cimport Text, allocate, same_text
from quotad.codec.messages cimport (
    SERVICE_TIER_BATCH,
    SERVICE_TIER_FLEX,
    SERVICE_TIER_PRIORITY,
    SERVICE_TIER_ULTRAFAST,
    Duration,
    Int64Entry,
    ModelUsage,
    StringEntry,
)
from quotad.codec.wire cimport add_item
from quotad.pricing.validation cimport MAX_UNBILLED

import decimal

from quotad.pricing.providers.shape import Unreadable

cdef enum:
    MAX_SECONDS = 1_000_000_000
    NANOS_PER_SECOND = 1_000_000_000
    # Each call of another model has its own context length, and so its own entry. A Usage holds twice this many,
    # so later calls share the entries of their models.
    SEPARATE_ENTRIES = 8

cdef object ROUNDING = decimal.Context(traps=[])

# In lower case. A name that is neither here nor below becomes the option `service_tier`, which a rule may price.
cdef frozenset STANDARD_TIERS = frozenset(
    (
        "", "auto", "default", "standard", "standard_only", "on_demand", "unspecified",
        "service_tier_standard", "service_tier_default", "service_tier_unspecified", "traffic_type_unspecified",
    )
)
cdef dict TIERS = {
    "priority": SERVICE_TIER_PRIORITY,
    "fast": SERVICE_TIER_PRIORITY,
    "on_demand_priority": SERVICE_TIER_PRIORITY,
    "service_tier_priority": SERVICE_TIER_PRIORITY,
    "ultrafast": SERVICE_TIER_ULTRAFAST,
    "flex": SERVICE_TIER_FLEX,
    "on_demand_flex": SERVICE_TIER_FLEX,
    "service_tier_flex": SERVICE_TIER_FLEX,
    "batch": SERVICE_TIER_BATCH,
}


cdef inline int64_t at_most(Tally tally, int64_t part, int64_t whole) noexcept:
    if part > whole:
        tally.clamped = True
        return whole
    return part


cdef inline int64_t take(int64_t wanted, int64_t* source) noexcept:
    cdef int64_t taken = min(wanted, source[0])
    source[0] -= taken
    return taken


@cython.final
@cython.no_gc
@cython.freelist(2)
cdef class Tally:
    cdef void add_prompt(self, Usage* usage, Prompt prompt) noexcept:
        """Splits the prompt. Its total is trusted, so the counts added always sum to it."""
        cdef int64_t cached = at_most(self, prompt.cached, prompt.total)
        cdef int64_t written = at_most(self, prompt.written, prompt.total - cached)
        cdef int64_t written_1h = at_most(self, prompt.written_1h, written)
        cdef int64_t fresh = prompt.total - cached - written
        cdef int64_t audio = at_most(self, prompt.audio, prompt.total)
        cdef int64_t image = at_most(self, prompt.image, prompt.total - audio)
        cdef int64_t cached_audio = at_most(self, prompt.cached_audio, min(audio, cached))
        cdef int64_t cached_image = at_most(self, prompt.cached_image, min(image, cached - cached_audio))
        cached -= cached_audio + cached_image
        audio -= cached_audio
        image -= cached_image
        usage.audio_input_tokens += take(take(fresh, &audio), &fresh)
        usage.image_input_tokens += take(take(fresh, &image), &fresh)
        # Media that does not fit in the uncached input was in the cache, though the provider did not say so.
        usage.cached_audio_tokens += cached_audio + take(audio, &cached)
        usage.cached_image_tokens += cached_image + take(image, &cached)
        usage.cache_read_tokens += cached
        usage.cache_write_tokens += written - written_1h
        usage.cache_write_1h_tokens += written_1h
        usage.input_tokens += fresh

    cdef void add_completion(self, Usage* usage, Completion completion) noexcept:
        cdef int64_t text = completion.total
        usage.audio_output_tokens += take(at_most(self, completion.audio, text), &text)
        usage.image_output_tokens += take(at_most(self, completion.image, text), &text)
        usage.reasoning_tokens += take(at_most(self, completion.reasoning, text), &text)
        usage.output_tokens += text

    cdef Usage* add_other_model(self, str model, str tool="") except NULL:
        """A Usage to add the model's counts to."""
        cdef Text name = self.arena.keep(model.encode())
        cdef size_t index
        if self.usage.other_models_count >= SEPARATE_ENTRIES:
            for index in range(min(self.usage.other_models_count, <size_t>(2 * SEPARATE_ENTRIES))):
                if same_text(self.usage.other_models[index].model, name):
                    return self.usage.other_models[index].usage
        cdef ModelUsage* other = <ModelUsage*>add_item(
            <void**>&self.usage.other_models, &self.usage.other_models_count, sizeof(ModelUsage), self.arena
        )
        other.model, other.tool = name, self.arena.keep(tool.encode())
        other.usage = <Usage*>allocate(self.arena, sizeof(Usage))
        return other.usage

    cdef int add_tool_calls(self, str tool, int64_t calls) except -1:
        if calls:
            if self.tool_calls is None:
                self.tool_calls = {}
            self.tool_calls[tool] = self.tool_calls.get(tool, 0) + calls
        return 0

    cdef int set_seconds(self, object seconds) except -1:
        """Takes a Decimal, or None."""
        if seconds is None:
            return 0
        if not seconds.is_finite() or seconds > MAX_SECONDS:
            raise Unreadable(f"its seconds are not a number up to {MAX_SECONDS}")
        if seconds <= 0:
            self.clamped |= seconds < 0
            return 0
        self.usage.duration = <Duration*>allocate(self.arena, sizeof(Duration))
        self.usage.duration.seconds, self.usage.duration.nanos = divmod(
            round(ROUNDING.multiply(seconds, NANOS_PER_SECOND)), NANOS_PER_SECOND
        )
        return 0

    cdef int set_tier(self, str name) except -1:
        if name is None or name in STANDARD_TIERS or (name := name.lower()) in STANDARD_TIERS:
            return 0
        if name not in TIERS:
            return self.set_option("service_tier", name)
        self.usage.service_tier = TIERS[name]
        return 0

    cdef int set_option(self, str name, str value) except -1:
        if value:
            if self.options is None:
                self.options = {}
            self.options[name] = value[:60].lower()
        return 0

    cdef int note_unbilled(self, str field, int64_t count) except -1:
        """A stream repeats its counts, so the largest is kept."""
        if self.unbilled is None:
            self.unbilled = {}
        if count and (field in self.unbilled or len(self.unbilled) < MAX_UNBILLED):
            self.unbilled[field] = max(count, self.unbilled.get(field, 0))
        return 0

    cdef Int64Entry* entries_of(self, dict counts) except NULL:
        cdef Int64Entry* entries = <Int64Entry*>allocate(self.arena, len(counts) * sizeof(Int64Entry))
        cdef size_t index
        for index, name in enumerate(sorted(counts)):
            entries[index] = Int64Entry(self.arena.keep(name.encode()), counts[name])
        return entries

    cdef Usage* finish(self) except NULL:
        cdef Usage* usage = self.usage
        cdef size_t index
        for index in range(usage.other_models_count):
            # A service tier does not reach a tool's model.
            if not usage.other_models[index].tool.size or usage.service_tier == SERVICE_TIER_BATCH:
                usage.other_models[index].usage.service_tier = usage.service_tier
        if self.tool_calls:
            usage.tool_calls, usage.tool_calls_count = self.entries_of(self.tool_calls), len(self.tool_calls)
        if self.unbilled:
            usage.unbilled, usage.unbilled_count = self.entries_of(self.unbilled), len(self.unbilled)
        if self.options:
            usage.options = <StringEntry*>allocate(self.arena, len(self.options) * sizeof(StringEntry))
            usage.options_count = len(self.options)
            for index, (name, value) in enumerate(sorted(self.options.items())):
                usage.options[index] = StringEntry(self.arena.keep(name.encode()), self.arena.keep(value.encode()))
        return usage


cdef Tally new_tally(Arena arena):
    cdef Tally tally = Tally.__new__(Tally)
    tally.arena = arena
    tally.usage = <Usage*>allocate(arena, sizeof(Usage))
    return tally
