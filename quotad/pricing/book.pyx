"""A price book, and the tariffs that price usage by it.

Every usage goes through the fixed-point kernel. The rare sum that it cannot settle goes through exact decimals in
costing.py.
"""

cimport cython
from cpython.list cimport PyList_GET_ITEM, PyList_GET_SIZE
from cpython.mem cimport PyMem_Free, PyMem_Malloc, PyMem_Realloc
from libc.stdint cimport INT64_MAX, uint32_t

from quotad.codec.constants cimport MAX_NAME_BYTES
from quotad.codec.memory cimport last_bytes, same_text, text_of, to_bytes, to_str, word_at
from quotad.codec.messages cimport (
    ERROR_REASON_AMOUNT_OVERFLOW,
    ERROR_REASON_UNKNOWN_MODEL,
    ERROR_REASON_UNPRICED_USAGE,
    SERVICE_TIER_ULTRAFAST,
    decode_Itemisation,
)
from quotad.pricing.kernel cimport (
    CHARACTERS,
    FIRST_OUTPUT_KIND,
    METERED_KINDS,
    PER_CALL,
    PER_MEGAPIXEL,
    PER_SECOND,
    UNDECIDED,
    add_times,
    billed_pixels,
    compile_rates,
    is_plain_text,
    lowest_bit,
    metered_sum,
    points_of,
    read_counts,
    sum_of,
    text_product,
    total_of,
    within,
    within_bounds,
)
from quotad.pricing.token_fields cimport CACHE_READ, CACHE_WRITE, INPUT, TOKEN_KIND_COUNT
from quotad.pricing.validation cimport has_extras, valid_usage

from decimal import Decimal

from quotad.pricing import costing, schema
from quotad.pricing.catalogue import Catalogue
from quotad.pricing.decimals import EXACT, parse_ratio, whole_points
from quotad.pricing.kinds import TOKEN_KINDS

cdef enum:
    # The cache of tariffs: open addressing, with few probes so that chosen names cannot slow it.
    FIRST_SLOTS = 64
    MAX_SLOTS = 1 << 14
    MAX_PROBES = 8
    TOO_DEAR = -1
    FIRST_OUTPUT_STEP = 1 << 20

# A provider reports these only where they change its price.
cdef frozenset ALWAYS_PRICED_OPTIONS = frozenset((b"cache", b"search_context_size", b"service_tier"))


cdef inline uint64_t mix(uint64_t state, Text text) noexcept:
    cdef size_t index
    for index in range(text.size // 8):
        state = (state ^ word_at(text.data + 8 * index)) * 0x9E3779B97F4A7C15ULL
        state ^= state >> 32
    state = (state ^ last_bytes(text) ^ <uint64_t>text.size << 56) * 0x9E3779B97F4A7C15ULL
    return state ^ state >> 32


cdef inline bint borrows(Text text, bytes owner) noexcept:
    return text.data == text_of(owner).data and text.size == text_of(owner).size


cdef inline uint64_t hash_key(Text model, Text group, Text ratio) noexcept:
    return mix(mix(mix(0, model), group), ratio)


cdef bint has_options(const Usage* usage, list wanted) except -1:
    cdef bytes name, value
    for name, value in wanted:
        for option in usage.options[:usage.options_count]:
            if same_text(option.key, text_of(name)) and to_bytes(option.value).lower() == value:
                break
        else:
            return False
    return True


cdef inline int64_t within_64_bits(object points) except -2:
    return TOO_DEAR if points > INT64_MAX else points


@cython.final
cdef class Book:
    def __init__(self, bytes document not None, int64_t version):
        self.document = document
        self.version = version
        self.catalogue = Catalogue(document)
        outline = self.catalogue.outline
        self.groups = {name.encode(): ratio for name, ratio in outline.groups.items()}
        self.group_for_group = {
            account_group.encode(): {group.encode(): ratio.encode() for group, ratio in ratios.items()}
            for account_group, ratios in outline.group_for_group.items()
        }
        self.channels = {name.encode(): channel for name, channel in outline.channels.items()}
        self.slots = [None] * FIRST_SLOTS

    @property
    def currency(self):
        return schema.currency_of(self.catalogue.outline)

    @property
    def public_document(self):
        """With nothing that tells of costs."""
        if self.public is None:
            outline = schema.without_costs(self.catalogue.outline)
            self.public = self.document if outline == self.catalogue.outline else schema.encode_outline(outline)
        return self.public

    cdef Tariff tariff(self, Text model, Text group, Text ratio):
        if not 0 < model.size <= MAX_NAME_BYTES or group.size > MAX_NAME_BYTES:
            return None
        # A record's terms borrow from the tariff that has just priced it.
        cdef Tariff found = self.last_found
        if found is not None and borrows(model, found.model) and borrows(group, found.group):
            if same_text(ratio, text_of(found.ratio)):
                return found
        cdef uint64_t key_hash = hash_key(model, group, ratio)
        cdef uint64_t mask = PyList_GET_SIZE(self.slots) - 1
        cdef int probe
        for probe in range(MAX_PROBES):
            found = <Tariff>PyList_GET_ITEM(self.slots, (key_hash + probe) & mask)
            if found is None:
                break
            if (
                found.key_hash == key_hash
                and same_text(text_of(found.model), model)
                and same_text(text_of(found.group), group)
                and same_text(text_of(found.ratio), ratio)
            ):
                self.last_found = found if found.tier_count else None
                return self.last_found
        found = self.compile(model, group, ratio)
        self.remember(found)
        return found if found.tier_count else None

    def group_ratio(self, str group):
        return self.groups[group.encode()]

    cdef bint has_group(self, Text group) except -1:
        return to_bytes(group) in self.groups

    cdef bytes ratio_for_groups(self, Text account_group, Text group):
        if not self.group_for_group:
            return b""
        cdef dict ratios = self.group_for_group.get(to_bytes(account_group))
        return b"" if ratios is None else ratios.get(to_bytes(group), b"")

    cdef Tariff compile(self, Text model, Text group, Text ratio):
        """An unknown name gives a tariff with no tiers, so that refusing it again is as quick as finding one."""
        cdef Tariff tariff = Tariff.__new__(Tariff)
        tariff.book = self
        tariff.model, tariff.group, tariff.ratio = to_bytes(model), to_bytes(group), to_bytes(ratio)
        tariff.key_hash = hash_key(model, group, ratio)
        tariff.listing = self.catalogue.find(to_str(model)) if tariff.group in self.groups else None
        if tariff.listing is None:
            return tariff
        tariff.group_ratio = Decimal(parse_ratio(to_str(ratio)) if ratio.size else self.groups[tariff.group])
        cdef list tiers = tariff.listing.tiers
        tariff.tiers = <Rates*>PyMem_Malloc(len(tiers) * sizeof(Rates))
        if tariff.tiers == NULL:
            raise MemoryError
        tariff.options, tariff.priced_options, tariff.tool_names = [], set(ALWAYS_PRICED_OPTIONS), []
        for tier in tiers:
            compile_rates(&tariff.tiers[tariff.tier_count], tier, tariff.listing.model.bounds, tariff.group_ratio)
            tariff.options.append([(name.encode(), value.encode()) for name, value in tier.rule.options.items()])
            tariff.priced_options.update([name.encode() for name in tier.rule.options])
            tariff.tier_count += 1
            tariff.paid |= bool(tariff.group_ratio) and any(tier.prices.values())
        return tariff

    cdef int remember(self, Tariff tariff) except -1:
        cdef uint64_t mask = len(self.slots) - 1
        cdef int probe
        for probe in range(MAX_PROBES):
            if self.slots[(tariff.key_hash + probe) & mask] is None:
                self.slots[(tariff.key_hash + probe) & mask] = tariff
                return 0
        if len(self.slots) == MAX_SLOTS:
            self.slots[tariff.key_hash & mask] = tariff
            return 0
        kept, self.slots = self.slots, [None] * (2 * len(self.slots))
        for other in kept:
            if other is not None:
                self.remember(other)
        return self.remember(tariff)


@cython.final
cdef class Tariff:
    def __init__(self):
        raise TypeError("tariffs come from a Book")

    def __dealloc__(self):
        PyMem_Free(self.tiers)
        PyMem_Free(self.tools)

    cdef int64_t price(self, const Usage* usage, int64_t time_ms, Refusal refusal) except -2:
        cdef const Rates* rates
        cdef int64_t points = UNDECIDED
        if is_plain_text(usage):
            rates = self.plain_text_tier(usage)
            if rates != NULL:
                points = text_product(rates, usage)
        return points if points != UNDECIDED else self.price_any(usage, time_ms, refusal)

    cdef inline const Rates* plain_text_tier(self, const Usage* usage) noexcept:
        """choose_tier for plain text. NULL if the answer, or the tier, takes more work."""
        cdef int64_t context = usage.input_tokens + usage.cache_read_tokens + usage.cache_write_tokens
        cdef const Rates* rates = self.tiers
        while rates != &self.tiers[self.tier_count - 1]:
            if rates.service_tier <= 0 and not rates.has_options:
                if rates.scheduled or rates.uncounted or rates.uses:
                    return NULL
                if within(rates.context, context) and within(rates.output, usage.output_tokens):
                    break
            rates += 1
        return rates if rates.plain_text else NULL

    cdef int64_t price_any(self, const Usage* usage, int64_t time_ms, Refusal refusal) except -2:
        cdef Counts counts
        cdef bint simple = read_counts(usage, &counts) and not has_extras(usage)
        if not (simple and 0 <= usage.service_tier <= SERVICE_TIER_ULTRAFAST or valid_usage(usage, refusal)):
            return -1
        cdef int tier = self.choose_tier(usage, &counts, time_ms) if self.tier_count > 1 else 0
        if not self.covers(usage, &counts, tier, refusal):
            return -1
        cdef Sum total = metered_sum(&self.tiers[tier], usage, &counts)
        if not (simple or self.add_extras(usage, time_ms, &total, refusal)):
            return -1
        cdef int64_t points = points_of(&total)
        if points == UNDECIDED:
            exact = costing.exact_quota(self.book.catalogue, self.parts(usage, time_ms), self.group_ratio)
            points = within_64_bits(whole_points(exact))
        if points == TOO_DEAR:
            refusal.start(ERROR_REASON_AMOUNT_OVERFLOW, "the cost of this usage of {model} overflows 64 bits")
            refusal.text(text_of(self.model))
        return points

    cdef int64_t affordable_output(self, const Usage* usage, int64_t time_ms, int64_t budget, int64_t* hold) except -2:
        # Within a tier the cost never falls as the output grows, but it may from one tier to the next.
        cdef OutputCosts costs = output_costs(self, usage, time_ms)
        cdef int64_t affordable = -1, start, dear, middle, points
        hold[0] = 0
        while affordable < usage.output_tokens:
            # By doubling, so that a vast limit is never priced, which would take exact decimals.
            start = affordable + 1
            dear = start + min(self.end_of_tier(usage, start) - start, max(start, <int64_t>FIRST_OUTPUT_STEP))
            points = costs.at(dear)
            if not 0 <= points <= budget:
                break
            affordable, hold[0] = dear, max(hold[0], points)
        else:
            return affordable
        while affordable + 1 < dear:
            middle = affordable + 1 + (dear - 1 - affordable) // 2
            points = costs.at(middle)
            if 0 <= points <= budget:
                affordable, hold[0] = middle, max(hold[0], points)
            else:
                dear = middle
        return affordable

    cdef bint falls_back(self, const Usage* usage, int64_t time_ms) except -1:
        cdef const Rates* rates = self.plain_text_tier(usage) if is_plain_text(usage) else NULL
        if rates != NULL:
            return rates.guessed & (
                1u << INPUT
                | <uint32_t>(usage.cache_read_tokens != 0) << CACHE_READ
                | <uint32_t>(usage.cache_write_tokens != 0) << CACHE_WRITE
            ) != 0
        cdef Counts counts
        read_counts(usage, &counts)
        cdef int tier = self.choose_tier(usage, &counts, time_ms)
        rates = &self.tiers[tier]
        if counts.used & rates.guessed or usage.service_tier and rates.service_tier != usage.service_tier:
            return True
        for option in usage.options[:usage.options_count]:
            name = to_bytes(option.key)
            if name in self.priced_options and name not in dict(self.options[tier]):
                return True
        cdef Tariff tariff
        for other in usage.other_models[:usage.other_models_count]:
            tariff = self.sibling(other.model)
            if tariff is None or tariff.falls_back(other.usage, time_ms):
                return True
        return False

    cdef Itemisation* itemise(self, const Usage* usage, int64_t time_ms, Arena arena) except NULL:
        message = costing.itemise(self.book.catalogue, self.parts(usage, time_ms), self.group_ratio)
        message.group = self.group.decode()
        message.negotiated = bool(self.ratio)
        message.price_version = self.book.version
        message.quota = whole_points(Decimal(message.exact_quota))
        return decode_Itemisation(arena.keep(message.SerializeToString()), arena)

    cdef int choose_tier(self, const Usage* usage, const Counts* counts, int64_t time_ms) except -1:
        cdef int tier
        cdef const Rates* rates
        for tier in range(self.tier_count - 1):
            rates = &self.tiers[tier]
            if rates.service_tier != -1 and rates.service_tier != usage.service_tier:
                continue
            if rates.uses & ~counts.used or rates.has_options and not has_options(usage, self.options[tier]):
                continue
            if within_bounds(rates, counts) and (not rates.scheduled or self.in_schedule(tier, time_ms)):
                return tier
        return self.tier_count - 1

    cdef bint in_schedule(self, int tier, int64_t time_ms) except -1:
        cdef Rates* rates = &self.tiers[tier]
        cdef int64_t minute = time_ms // 60_000
        if minute != rates.checked_minute:
            rates.in_schedule = self.listing.tiers[tier].schedule.includes(minute)
            rates.checked_minute = minute
        return rates.in_schedule

    cdef bint covers(self, const Usage* usage, const Counts* counts, int tier, Refusal refusal) except -1:
        """False, with `refusal` filled, if some of the usage would be free only for want of a price."""
        cdef const Rates* rates = &self.tiers[tier]
        cdef bint timed = usage.duration != NULL and (usage.duration.seconds or usage.duration.nanos)
        cdef uint32_t unpriced = counts.used & rates.unpriced
        if unpriced:
            field = "characters" if unpriced == 1u << CHARACTERS else f"{TOKEN_KINDS[lowest_bit(unpriced)]}_tokens"
            encoded = field.encode()
            refusal.start(ERROR_REASON_UNPRICED_USAGE, "model {model} has no price for {field}")
            refusal.text(text_of(self.model)).text(text_of(encoded))
            return False
        if counts.used & METERED_KINDS and rates.priced & METERED_KINDS or not self.paid:
            return True
        if rates.priced >> PER_SECOND & 1 and usage.duration == NULL:
            refusal.start(ERROR_REASON_UNPRICED_USAGE, "model {model} is priced by the second: give a duration")
        elif rates.priced >> PER_MEGAPIXEL & 1 and not usage.pixels:
            refusal.start(ERROR_REASON_UNPRICED_USAGE, "model {model} is priced by the megapixel: give pixels")
        elif (timed or usage.calls or usage.pixels) and not rates.priced & ~METERED_KINDS:
            refusal.start(ERROR_REASON_UNPRICED_USAGE, "model {model} is priced by tokens, not by calls or seconds")
        else:
            return True
        refusal.text(text_of(self.model))
        return False

    cdef bint add_extras(self, const Usage* usage, int64_t time_ms, Sum* total, Refusal refusal) except -1:
        """Adds the usage's tools and other models. Like the two below, False with `refusal` filled."""
        cdef size_t index
        for entry in usage.tool_calls[:usage.tool_calls_count]:
            if entry.value and not self.add_tool(entry.key, entry.value, total, refusal):
                return False
        for index in range(usage.other_models_count):
            if not self.add_other_model(&usage.other_models[index], time_ms, total, refusal):
                return False
        return True

    cdef bint add_tool(self, Text tool, int64_t calls, Sum* total, Refusal refusal) except -1:
        cdef Py_ssize_t index, known = len(self.tool_names)
        for index in range(known):
            if same_text(self.tools[index].name, tool):
                add_times(total, &self.tools[index].each, calls)
                return True
        price = self.book.catalogue.tool_price(to_str(tool), self.model.decode(), self.listing)
        if price is None:
            refusal.start(ERROR_REASON_UNPRICED_USAGE, "model {model} has no price for the tool {tool}")
            refusal.text(text_of(self.model)).text(tool)
            return False
        cdef Sum each = sum_of(EXACT.scaleb(price, -3), self.group_ratio)
        cdef bytes name = to_bytes(tool)
        cdef ToolRate* grown = <ToolRate*>PyMem_Realloc(self.tools, (len(self.tool_names) + 1) * sizeof(ToolRate))
        if grown == NULL:
            raise MemoryError
        self.tools = grown
        self.tools[len(self.tool_names)] = ToolRate(text_of(name), each)
        self.tool_names.append(name)
        add_times(total, &each, calls)
        return True

    cdef bint add_other_model(self, const ModelUsage* other, int64_t time_ms, Sum* total, Refusal refusal) except -1:
        cdef Tariff tariff = self.sibling(other.model)
        cdef Counts counts
        read_counts(other.usage, &counts)
        if tariff is None:
            if other.tool.size:
                return self.add_tool(other.tool, counts.of_kind[PER_CALL], total, refusal)
            refusal.start(ERROR_REASON_UNKNOWN_MODEL, "unknown model {model}").text(other.model)
            return False
        cdef int tier = tariff.choose_tier(other.usage, &counts, time_ms)
        cdef Sum metered = metered_sum(&tariff.tiers[tier], other.usage, &counts)
        add_times(total, &metered, 1)
        return tariff.covers(other.usage, &counts, tier, refusal) and tariff.add_extras(
            other.usage, time_ms, total, refusal
        )

    cdef int64_t end_of_tier(self, const Usage* usage, int64_t output_tokens) noexcept:
        """The last output count, from this one to the usage's own, before any rule's bound is crossed."""
        cdef Counts counts
        cdef int64_t others, bound, end = usage.output_tokens
        cdef int tier
        read_counts(usage, &counts)
        for tier in range(self.tier_count - 1):
            others = total_of(&counts, FIRST_OUTPUT_KIND + 1, TOKEN_KIND_COUNT, self.tiers[tier].uncounted)
            for bound in (self.tiers[tier].output.above, self.tiers[tier].output.up_to):
                if bound != INT64_MAX and output_tokens <= bound - others < end:
                    end = bound - others
        return end

    cdef Tariff sibling(self, Text model):
        return self.book.tariff(model, text_of(self.group), text_of(self.ratio))

    cdef list parts(self, const Usage* usage, int64_t time_ms):
        cdef Counts counts
        cdef size_t i
        read_counts(usage, &counts)
        cdef int tier = self.choose_tier(usage, &counts, time_ms)
        nanos = 0
        if usage.duration != NULL:
            nanos = <object>usage.duration.seconds * 1_000_000_000 + usage.duration.nanos
            nanos = max(nanos, <object>self.tiers[tier].minimum_ns)
        part = costing.Part(
            self.model.decode(),
            self.listing,
            self.listing.tiers[tier],
            [counts.of_kind[i] for i in range(<size_t>TOKEN_KIND_COUNT)],
            usage.characters,
            counts.of_kind[PER_CALL],
            nanos,
            billed_pixels(&self.tiers[tier], usage),
            [(to_str(entry.key), to_str(entry.value)) for entry in usage.multipliers[:usage.multipliers_count]],
            [(to_str(call.key), call.value) for call in usage.tool_calls[:usage.tool_calls_count] if call.value],
        )
        cdef list parts = [part]
        cdef Tariff tariff
        for other in usage.other_models[:usage.other_models_count]:
            tariff = self.sibling(other.model)
            if tariff is None:
                part.tool_calls.append((to_str(other.tool), other.usage.calls or 1))
            else:
                parts += tariff.parts(other.usage, time_ms)
        return parts


@cython.final
cdef class OutputCosts:
    """What a usage would cost with less output. Its tools and other models are priced once."""

    cdef Tariff tariff
    cdef Usage usage
    cdef int64_t time_ms
    cdef Sum extras
    cdef dict exact_by_tier

    cdef int64_t at(self, int64_t output_tokens) except -2:
        cdef Tariff tariff = self.tariff
        cdef Counts counts
        self.usage.output_tokens = output_tokens
        read_counts(&self.usage, &counts)
        cdef int tier = tariff.choose_tier(&self.usage, &counts, self.time_ms)
        cdef Sum total = metered_sum(&tariff.tiers[tier], &self.usage, &counts)
        add_times(&total, &self.extras, 1)
        cdef int64_t points = points_of(&total)
        if points != UNDECIDED:
            return points
        if tier not in self.exact_by_tier:
            parts = tariff.parts(&self.usage, self.time_ms)
            self.exact_by_tier[tier] = costing.CostByOutput(tariff.book.catalogue, parts, tariff.group_ratio)
        return within_64_bits(self.exact_by_tier[tier].points(output_tokens))


cdef OutputCosts output_costs(Tariff tariff, const Usage* usage, int64_t time_ms):
    cdef OutputCosts costs = OutputCosts.__new__(OutputCosts)
    costs.tariff, costs.time_ms, costs.exact_by_tier = tariff, time_ms, {}
    costs.usage = usage[0]
    tariff.add_extras(usage, time_ms, &costs.extras, None)
    return costs
