from quotad.pricing.providers.tally cimport Tally


cdef int read_chat(object json, Tally tally) except -1
