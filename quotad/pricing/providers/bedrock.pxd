from quotad.pricing.providers.tally cimport Tally


cdef int read_bedrock(object json, Tally tally) except -1
