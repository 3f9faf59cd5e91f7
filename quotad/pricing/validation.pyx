"""The limits on a Usage."""

from quotad.codec.constants cimport MAX_NAME_BYTES
from quotad.codec.memory cimport Text, literal, text_of, to_str
from quotad.codec.messages cimport ERROR_REASON_INVALID_USAGE, SERVICE_TIER_ULTRAFAST
from quotad.pricing.kernel cimport RATE_COUNT, Counts, read_counts

from quotad.pricing.decimals import parse_ratio
from quotad.pricing.kinds import TOKEN_KINDS

cdef enum:
    MAX_TOOLS = 32
    MAX_MULTIPLIERS = 8
    MAX_OTHER_MODELS = 16

cdef list COUNT_FIELDS = [f"{kind}_tokens".encode() for kind in TOKEN_KINDS] + [b"calls"]


cdef bint valid_usage(const Usage* usage, Refusal refusal) except -1:
    if not (valid_counts(usage, refusal) and valid_tools(usage, refusal) and valid_multipliers(usage, refusal)):
        return False
    if not few_enough("other_models", usage.other_models_count, MAX_OTHER_MODELS, refusal):
        return False
    cdef size_t index
    cdef const Usage* other
    for index in range(usage.other_models_count):
        other = usage.other_models[index].usage
        if other == NULL or other.other_models_count:
            refusal.start(
                ERROR_REASON_INVALID_USAGE, "other_models: {model} needs a usage, with no other_models of its own"
            ).text(usage.other_models[index].model)
            return False
        if not valid_usage(other, refusal):
            return False
    return True


cdef bint valid_counts(const Usage* usage, Refusal refusal) except -1:
    cdef Counts counts
    cdef int kind
    read_counts(usage, &counts)
    for kind in range(RATE_COUNT):
        if counts.of_kind[kind] < 0:
            refusal.start(ERROR_REASON_INVALID_USAGE, "{field} is negative: {value}")
            refusal.text(text_of(COUNT_FIELDS[kind])).number(counts.of_kind[kind])
            return False
    if not 0 <= usage.service_tier <= SERVICE_TIER_ULTRAFAST:
        refusal.start(ERROR_REASON_INVALID_USAGE, "service_tier {value} is unknown").number(usage.service_tier)
        return False
    if usage.duration != NULL and (usage.duration.seconds < 0 or not 0 <= usage.duration.nanos < 1_000_000_000):
        refusal.start(ERROR_REASON_INVALID_USAGE, "duration is negative or malformed")
        return False
    return True


cdef bint valid_tools(const Usage* usage, Refusal refusal) except -1:
    if not few_enough("tool_calls", usage.tool_calls_count, MAX_TOOLS, refusal):
        return False
    cdef size_t index
    for index in range(usage.tool_calls_count):
        if not valid_name("tool_calls", usage.tool_calls[index].key, refusal):
            return False
        if usage.tool_calls[index].value < 0:
            refusal.start(ERROR_REASON_INVALID_USAGE, "tool_calls: {tool} is negative: {value}")
            refusal.text(usage.tool_calls[index].key).number(usage.tool_calls[index].value)
            return False
    return True


cdef bint valid_multipliers(const Usage* usage, Refusal refusal) except -1:
    if not few_enough("multipliers", usage.multipliers_count, MAX_MULTIPLIERS, refusal):
        return False
    cdef size_t index
    for index in range(usage.multipliers_count):
        if not valid_name("multipliers", usage.multipliers[index].key, refusal):
            return False
        if not is_factor(usage.multipliers[index].value):
            refusal.start(
                ERROR_REASON_INVALID_USAGE,
                "multipliers: {name} is {value}, not a decimal above zero of at most 15 digits and 60 places",
            ).text(usage.multipliers[index].key).text(usage.multipliers[index].value)
            return False
    return True


cdef bint is_factor(Text text) except -1:
    try:
        return text.size <= MAX_NAME_BYTES and parse_ratio(to_str(text)) != "0"
    except ValueError:
        return False


cdef bint few_enough(const char* field, size_t count, size_t limit, Refusal refusal) except -1:
    if count > limit:
        refusal.start(ERROR_REASON_INVALID_USAGE, "{field} has over {limit} entries").text(literal(field)).number(limit)
    return count <= limit


cdef bint valid_name(const char* field, Text name, Refusal refusal) except -1:
    if 0 < name.size <= MAX_NAME_BYTES:
        return True
    refusal.start(ERROR_REASON_INVALID_USAGE, "a name in {field} is empty or over {limit} bytes")
    refusal.text(literal(field)).number(MAX_NAME_BYTES)
    return False
