cimport cython
from libc.stdint cimport int64_t, uint64_t

from quotad.codec.memory cimport Arena, Text, text_of
from quotad.codec.messages cimport Itemisation, ModelUsage, Terms, Usage
from quotad.codec.refusal cimport Refusal
from quotad.pricing.kernel cimport Counts, Rates, Sum

cdef class Tariff


cdef struct ToolRate:
    Text name
    Sum each


# One version of the prices. Book(document, version) trusts the document: see check_document.
# It and its cached tariffs refer to each other, so an unused book goes at the next garbage collection.
@cython.final
cdef class Book:
    cdef readonly bytes document
    cdef readonly int64_t version
    cdef object catalogue
    cdef dict groups
    cdef dict group_for_group
    # By name. costs.pyx compiles each when it is first used.
    cdef dict channels
    cdef bytes public
    cdef list slots
    cdef Tariff last_found
    cdef object __weakref__

    # None if the model or group is unknown. `ratio` is empty, or decimal text that replaces the group's ratio.
    cdef Tariff tariff(self, Text model, Text group, Text ratio)
    cdef bint has_group(self, Text group) except -1
    # The ratio that replaces `group`'s for accounts of `account_group`, or b"".
    cdef bytes ratio_for_groups(self, Text account_group, Text group)

    cdef Tariff compile(self, Text model, Text group, Text ratio)
    cdef int remember(self, Tariff tariff) except -1


# One model at one group ratio in one book.
@cython.final
cdef class Tariff:
    cdef readonly Book book
    cdef readonly bytes model, group, ratio
    # False for a free model or a ratio of 0. A free model's tool calls and other_models still cost what they cost.
    cdef readonly bint paid
    cdef uint64_t key_hash
    cdef object listing
    cdef object group_ratio
    cdef Rates* tiers
    cdef int tier_count
    # For each tier, the (name, value) of each option that it asks for.
    cdef list options
    # The options that change its price, as far as anyone knows.
    cdef set priced_options
    # The priced tools that it has met. The list owns their names.
    cdef list tool_names
    cdef ToolRate* tools

    # Validates the usage and returns its points, or -1 with `refusal` filled.
    cdef int64_t price(self, const Usage* usage, int64_t time_ms, Refusal refusal) except -2
    # For a usage that price() accepted: the largest n <= usage.output_tokens such that every output count from 0
    # to n costs at most `budget`, with the greatest of those costs in `hold`. -1 if even 0 costs more.
    cdef int64_t affordable_output(self, const Usage* usage, int64_t time_ms, int64_t budget, int64_t* hold) except -2
    # For a usage that price() accepted.
    cdef Itemisation* itemise(self, const Usage* usage, int64_t time_ms, Arena arena) except NULL
    # For a usage that price() accepted: whether a tier, an option, a kind of token or a model took a fallback price.
    cdef bint falls_back(self, const Usage* usage, int64_t time_ms) except -1

    cdef inline const Rates* plain_text_tier(self, const Usage* usage) noexcept
    cdef int64_t price_any(self, const Usage* usage, int64_t time_ms, Refusal refusal) except -2
    cdef int choose_tier(self, const Usage* usage, const Counts* counts, int64_t time_ms) except -1
    cdef bint in_schedule(self, int tier, int64_t time_ms) except -1
    cdef bint covers(self, const Usage* usage, const Counts* counts, int tier, Refusal refusal) except -1
    cdef bint add_extras(self, const Usage* usage, int64_t time_ms, Sum* total, Refusal refusal) except -1
    cdef bint add_tool(self, Text tool, int64_t calls, Sum* total, Refusal refusal) except -1
    cdef bint add_other_model(self, const ModelUsage* other, int64_t time_ms, Sum* total, Refusal refusal) except -1
    cdef int64_t end_of_tier(self, const Usage* usage, int64_t output_tokens) noexcept
    cdef Tariff sibling(self, Text model)
    cdef list parts(self, const Usage* usage, int64_t time_ms)


cdef inline Terms terms_of(Tariff tariff) noexcept:
    return Terms(
        price_version=tariff.book.version,
        model=text_of(tariff.model),
        group=text_of(tariff.group),
        ratio=text_of(tariff.ratio),
    )
