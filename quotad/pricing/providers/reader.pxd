from quotad.codec.memory cimport Arena
from quotad.codec.messages cimport ProviderUsage, Usage


# The result lives in the arena. Sets `clamped` to whether the provider's counts contradicted each other.
# Raises Refused("INVALID_USAGE"), and nothing else.
cdef Usage* read_provider_usage(const ProviderUsage* given, Arena arena, bint* clamped) except NULL
