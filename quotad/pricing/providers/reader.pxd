from libc.stdint cimport uint32_t

from quotad.codec.memory cimport Arena
from quotad.codec.messages cimport ProviderUsage, Usage


# The result lives in the arena. Adds MARK_CLAMPED and MARK_EMPTY to `marks` where they apply.
# Raises Refused("INVALID_USAGE"), and nothing else.
cdef Usage* read_provider_usage(const ProviderUsage* given, Arena arena, uint32_t* marks) except NULL
