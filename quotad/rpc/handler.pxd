cimport cython

from quotad.codec.memory cimport Buffer, Text
from quotad.codec.messages cimport Status
from quotad.codec.refusal cimport Refusal


@cython.final
cdef class Reply:
    cdef int code  # The gRPC status code.
    cdef Buffer body  # The response if `code` is 0. Otherwise a google.rpc.Status, or nothing.
    cdef Buffer message  # The text for grpc-message, not yet percent-encoded.
    cdef object deferred  # If set, a Deferred of the Outcome that is the real reply.
    cdef Buffer scratch
    cdef Refusal adopted

    cdef void reset(self) noexcept
    cdef int refuse(self, Refusal refusal) except -1
    cdef int refuse_with(self, const Status* status) except -1
    cdef object take(self)
    cdef int restore(self, object outcome) except -1


cdef class Caller:
    pass


cdef class Authenticator:
    cdef Caller authenticate(self, Text authorization)


cdef class Handler:
    cdef bint sheddable  # Whether an overloaded listener may call `shed` in place of `handle`.
    cdef readonly bint timed  # Whether its calls count in the metrics of latency.

    cdef int handle(self, Caller caller, Text request, Reply reply) except -1
    cdef int shed(self, Caller caller, Text request, Reply reply) except -1
    cdef int call(self, Caller caller, Text request, Reply reply, bint shed=*) except -1


cdef Refusal overloaded(Refusal refusal)
