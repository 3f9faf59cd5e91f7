"""Name patterns, with `*` as the only wildcard."""

from quotad.codec.memory cimport text_of


cdef bint matches(Text pattern, Text name) noexcept:
    # Only the latest star is ever retried, so the work is at most the product of the two lengths.
    cdef size_t in_pattern = 0, in_name = 0, after_star = 0, star_end = 0
    while in_name < name.size:
        if in_pattern < pattern.size and pattern.data[in_pattern] == c"*":
            in_pattern += 1
            after_star, star_end = in_pattern, in_name
        elif in_pattern < pattern.size and pattern.data[in_pattern] == name.data[in_name]:
            in_pattern += 1
            in_name += 1
        elif after_star:
            star_end += 1
            in_pattern, in_name = after_star, star_end
        else:
            return False
    while in_pattern < pattern.size and pattern.data[in_pattern] == c"*":
        in_pattern += 1
    return in_pattern == pattern.size


def first_match(list patterns not None, str name not None):
    cdef bytes pattern, encoded = name.encode(errors="replace")
    for pattern in patterns:
        if matches(text_of(pattern), text_of(encoded)):
            return pattern.decode()
    return None
