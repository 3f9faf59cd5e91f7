"""A price book, and the tariffs that price usage by it.

Token and per-call prices go through the fixed-point kernel. What it cannot settle, and any usage with seconds, tools,
multipliers or other models, goes through exact decimals in costing.py.
"""

cimport cython
from cpython.list cimport PyList_GET_ITEM, PyList_GET_SIZE
from cpython.mem cimport PyMem_Free, PyMem_Malloc
from libc.stdint cimport INT64_MAX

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
    FIRST_OUTPUT_KIND,
    PER_CALL,
    UNDECIDED,
    compile_rates,
    dot_product,
    is_plain_text,
    lowest_bit,
    read_counts,
    text_product,
    total_of,
    within,
    within_bounds,
)
from quotad.pricing.token_fields cimport TOKEN_KIND_COUNT
from quotad.pricing.validation cimport has_extras, valid_usage

from decimal import Decimal

from quotad.pricing import costing
from quotad.pricing.catalogue import Catalogue
from quotad.pricing.decimals import parse_ratio, whole_points
from quotad.pricing.kinds import TOKEN_KINDS
from quotad.refusals import Refused

cdef enum:
    # The cache of tariffs: open addressing, with few probes so that chosen names cannot slow it.
    FIRST_SLOTS = 64
    MAX_SLOTS = 1 << 14
    MAX_PROBES = 8
    TOO_DEAR = -1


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
        self.slots = [None] * FIRST_SLOTS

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
        for tier in tiers:
            compile_rates(&tariff.tiers[tariff.tier_count], tier, tariff.group_ratio)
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
            if rates.service_tier <= 0:
                if rates.scheduled or rates.uncounted:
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
        cdef const Rates* rates = &self.tiers[tier]
        cdef int64_t points
        if simple and counts.used and not (counts.used & rates.unpriced or rates.prices_seconds):
            points = dot_product(rates, &counts)
            if points != UNDECIDED:
                return points
        if not (self.covers(usage, &counts, tier, refusal) and self.covers_other_models(usage, time_ms, refusal)):
            return -1
        try:
            points = self.cost(usage, &counts, tier, time_ms)
        except Refused as refused:
            refusal.adopt(refused)
            return -1
        if points == TOO_DEAR:
            refusal.start(ERROR_REASON_AMOUNT_OVERFLOW, "the cost of this usage of {model} overflows 64 bits")
            refusal.text(text_of(self.model))
        return points

    cdef int64_t affordable_output(self, const Usage* usage, int64_t time_ms, int64_t budget, int64_t* hold) except -2:
        # Within a tier the cost never falls as the output grows, but it may from one tier to the next.
        cdef int64_t affordable = -1, dear, middle, points
        hold[0] = 0
        while affordable < usage.output_tokens:
            dear = self.end_of_tier(usage, affordable + 1)
            points = self.cost_with_output(usage, time_ms, dear)
            if not 0 <= points <= budget:
                break
            affordable, hold[0] = dear, max(hold[0], points)
        else:
            return affordable
        while affordable + 1 < dear:
            middle = affordable + 1 + (dear - 1 - affordable) // 2
            points = self.cost_with_output(usage, time_ms, middle)
            if 0 <= points <= budget:
                affordable, hold[0] = middle, max(hold[0], points)
            else:
                dear = middle
        return affordable

    cdef Itemisation* itemise(self, const Usage* usage, int64_t time_ms, Arena arena) except NULL:
        message = costing.itemise(self.book.catalogue, self.parts(usage, time_ms), self.group_ratio)
        message.group = self.group.decode()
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
        cdef bint metered = counts.used and rates.prices_tokens
        if counts.used & rates.unpriced:
            field = f"{TOKEN_KINDS[lowest_bit(counts.used & rates.unpriced)]}_tokens".encode()
            refusal.start(ERROR_REASON_UNPRICED_USAGE, "model {model} has no price for {field}")
            refusal.text(text_of(self.model)).text(text_of(field))
            return False
        if metered or not self.paid:
            return True
        if rates.prices_seconds and usage.duration == NULL:
            refusal.start(ERROR_REASON_UNPRICED_USAGE, "model {model} is priced by the second: give a duration")
        elif (timed or usage.calls) and not (rates.prices_calls or rates.prices_seconds):
            refusal.start(ERROR_REASON_UNPRICED_USAGE, "model {model} is priced by tokens, not by calls or seconds")
        else:
            return True
        refusal.text(text_of(self.model))
        return False

    cdef bint covers_other_models(self, const Usage* usage, int64_t time_ms, Refusal refusal) except -1:
        cdef Counts counts
        cdef size_t index
        cdef const Usage* used
        cdef Tariff other
        for index in range(usage.other_models_count):
            other, used = self.sibling(usage.other_models[index].model), usage.other_models[index].usage
            if other is None:
                refusal.start(ERROR_REASON_UNKNOWN_MODEL, "unknown model {model}").text(usage.other_models[index].model)
                return False
            read_counts(used, &counts)
            if not other.covers(used, &counts, other.choose_tier(used, &counts, time_ms), refusal):
                return False
        return True

    cdef int64_t cost(self, const Usage* usage, const Counts* counts, int tier, int64_t time_ms) except -2:
        cdef int64_t points = UNDECIDED if has_extras(usage) else dot_product(&self.tiers[tier], counts)
        if points != UNDECIDED:
            return points
        exact = whole_points(costing.exact_quota(self.book.catalogue, self.parts(usage, time_ms), self.group_ratio))
        if exact > INT64_MAX:
            return TOO_DEAR
        return exact

    cdef int64_t cost_with_output(self, const Usage* usage, int64_t time_ms, int64_t output_tokens) except -2:
        cdef Usage changed = usage[0]
        cdef Counts counts
        changed.output_tokens = output_tokens
        read_counts(&changed, &counts)
        return self.cost(&changed, &counts, self.choose_tier(&changed, &counts, time_ms), time_ms)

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
        part = costing.Part(
            self.model.decode(),
            self.listing,
            self.listing.tiers[self.choose_tier(usage, &counts, time_ms)],
            [counts.of_kind[i] for i in range(<size_t>TOKEN_KIND_COUNT)],
            counts.of_kind[PER_CALL],
            0 if usage.duration == NULL else <object>usage.duration.seconds * 1_000_000_000 + usage.duration.nanos,
            [
                (to_str(usage.multipliers[i].key), to_str(usage.multipliers[i].value))
                for i in range(usage.multipliers_count)
            ],
            [
                (to_str(usage.tool_calls[i].key), usage.tool_calls[i].value)
                for i in range(usage.tool_calls_count)
                if usage.tool_calls[i].value
            ],
        )
        cdef list parts = [part]
        for i in range(usage.other_models_count):
            parts += self.sibling(usage.other_models[i].model).parts(usage.other_models[i].usage, time_ms)
        return parts
