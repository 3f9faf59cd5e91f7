cimport cython
from libc.stdint cimport int64_t

from quotad.codec.memory cimport Arena
from quotad.codec.messages cimport Int64Entry, Usage


# Input as most providers count it: a total, and overlapping parts of it.
cdef struct Prompt:
    int64_t total
    int64_t cached
    int64_t written
    int64_t written_1h  # Part of written.
    int64_t audio  # Cached or not, as is image.
    int64_t image
    int64_t cached_audio
    int64_t cached_image


# Output: a total, and disjoint parts of it.
cdef struct Completion:
    int64_t total
    int64_t reasoning
    int64_t audio
    int64_t image


@cython.final
@cython.no_gc
cdef class Tally:
    cdef Arena arena
    cdef Usage* usage
    cdef bint clamped
    # Whether the provider is known to charge nothing for this response.
    cdef bint is_free
    cdef dict tool_calls, options, unbilled

    cdef void add_prompt(self, Usage* usage, Prompt prompt) noexcept
    cdef void add_completion(self, Usage* usage, Completion completion) noexcept
    cdef Usage* add_other_model(self, str model, str tool=*) except NULL
    cdef int add_tool_calls(self, str tool, int64_t calls) except -1
    cdef int set_seconds(self, object seconds) except -1
    cdef int set_tier(self, str name) except -1
    cdef int set_option(self, str name, str value) except -1
    cdef int note_unbilled(self, str field, int64_t count) except -1
    cdef Int64Entry* entries_of(self, dict counts) except NULL
    cdef Usage* finish(self) except NULL


cdef Tally new_tally(Arena arena)


cdef inline int64_t count(Tally tally, object given) except -1:
    """A decoded Count. An absent one is 0, and a negative one is clamped to 0."""
    if given is None:
        return 0
    cdef int64_t number = given
    if number < 0:
        tally.clamped = True
        return 0
    return number


cdef inline Prompt prompt_of(int64_t total) noexcept:
    return Prompt(total, 0, 0, 0, 0, 0, 0, 0)


cdef inline Completion completion_of(int64_t total) noexcept:
    return Completion(total, 0, 0, 0)
