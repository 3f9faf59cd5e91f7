from quotad.pricing.providers.tally cimport Tally


cdef int read_responses(object json, Tally tally) except -1
cdef int read_transcription(object json, Tally tally) except -1
cdef int read_images(object json, Tally tally) except -1
cdef int read_speech(object json, Tally tally) except -1
