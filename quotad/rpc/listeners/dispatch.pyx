"""Checks a call's token and runs its handler, for both listeners. The answer is left in `reply`."""

cimport cython

from quotad.codec.memory cimport append, literal, text_of
from quotad.codec.messages cimport ERROR_REASON_INVALID_TOKEN

from grpc import StatusCode

from quotad.refusals import Refused


@cython.final
cdef class Dispatcher:
    def __init__(self, Authenticator authenticator not None, fail):
        self.reply = Reply()
        self.refusal = Refusal()
        self.authenticator = authenticator
        self.fail = fail

    cdef Caller admit(self, Text authorization):
        """None if the call is refused."""
        cdef Caller caller = None
        if self.broken:
            self.give_up(None)
            return None
        try:
            caller = self.authenticator.authenticate(authorization)
        except Refused as refused:
            self.reply.refuse(self.refusal.adopt(refused))
            return None
        except BaseException as error:
            self.give_up(error)
            return None
        if caller is None and authorization.size:
            self.refuse(ERROR_REASON_INVALID_TOKEN, "the bearer token is not valid")
        elif caller is None:
            self.refuse(ERROR_REASON_INVALID_TOKEN, "the call needs one header `authorization: Bearer TOKEN`")
        return caller

    cdef int run(self, Handler handler, Text authorization, Text request, bint shed) except -1:
        cdef Caller caller = self.admit(authorization)
        if caller is None:
            return 0
        try:
            return handler.call(caller, request, self.reply, shed)
        except BaseException as error:
            return self.give_up(error)

    cdef int refuse(self, int reason, const char* message) except -1:
        return self.reply.refuse(self.refusal.start(reason, message))

    cdef int give_up(self, object error) except -1:
        """After a broken invariant no handler runs again, however long the daemon takes to stop."""
        if not self.broken:
            self.broken = True
            self.fail(error)
        self.reply.reset()
        self.reply.code = StatusCode.UNAVAILABLE.value[0]
        return append(self.reply.message, literal("the daemon is stopping after an internal error"))

    def refusal_of(self, bytes authorization not None):
        return self.reply.take() if self.admit(text_of(authorization)) is None else None

    def outcome_of(self, Handler handler not None, bytes authorization not None, bytes request not None):
        self.run(handler, text_of(authorization), text_of(request), False)
        return self.reply.take()
