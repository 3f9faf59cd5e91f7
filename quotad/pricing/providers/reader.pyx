from quotad.refusals import Refused


cdef Usage* read_provider_usage(const ProviderUsage* given, Arena arena, bint* clamped) except NULL:
    raise Refused("INVALID_USAGE", "provider_usage.format is not set")
