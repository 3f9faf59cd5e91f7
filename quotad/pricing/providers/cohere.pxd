from quotad.pricing.providers.tally cimport Tally


cdef int read_cohere(object json, Tally tally) except -1
