from quotad.pricing.providers.tally cimport Tally


cdef int read_gemini(object json, Tally tally) except -1
