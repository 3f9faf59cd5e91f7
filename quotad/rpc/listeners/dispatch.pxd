cimport cython

from quotad.codec.memory cimport Text
from quotad.codec.refusal cimport Refusal
from quotad.rpc.handler cimport Authenticator, Caller, Handler, Reply


@cython.final
cdef class Dispatcher:
    cdef Reply reply
    cdef Refusal refusal
    cdef Authenticator authenticator
    cdef object fail
    cdef bint broken

    cdef Caller admit(self, Text authorization)
    cdef int run(self, Handler handler, Text authorization, Text request, bint shed) except -1
    cdef int refuse(self, int reason, const char* message) except -1
    cdef int give_up(self, object error) except -1
