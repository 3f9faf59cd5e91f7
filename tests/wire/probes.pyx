"""Handlers whose behaviour a test can choose."""

from quotad.codec.memory cimport Text, append, same_text, text_of, to_bytes
from quotad.rpc.handler cimport Authenticator, Caller, Handler, Reply


cdef class FunctionHandler(Handler):
    cdef object function

    def __init__(self, function, sheddable=False):
        self.function = function
        self.sheddable = sheddable

    cdef int handle(self, Caller caller, Text request, Reply reply) except -1:
        cdef bytes response = self.function(to_bytes(request))
        return append(reply.body, text_of(response))


cdef class OneToken(Authenticator):
    cdef public bytes authorization
    cdef Caller caller

    def __init__(self, authorization):
        self.authorization = authorization
        self.caller = Caller()

    cdef Caller authenticate(self, Text authorization):
        return self.caller if same_text(authorization, text_of(self.authorization)) else None
