from quotad.bench.driver cimport Driver, Lane
from quotad.codec.memory cimport Buffer, Text


cdef int encode_call(Driver driver, Lane lane, Buffer out) except -1
cdef int judge_reply(Driver driver, Lane lane, Text reply) except -1
