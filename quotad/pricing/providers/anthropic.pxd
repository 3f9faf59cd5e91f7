from quotad.pricing.providers.tally cimport Tally


cdef int read_anthropic(object json, Tally tally) except -1
