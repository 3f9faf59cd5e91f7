"""What a listener calls: a Handler takes one request's bytes and fills a Reply."""

cimport cython

from quotad.codec.memory cimport append, contents, literal, text_at, text_of, to_bytes
from quotad.codec.messages cimport (
    ERROR_REASON_OVERLOADED,
    Any,
    RpcErrorInfo,
    RpcRetryInfo,
    RpcStatus,
    encode_RpcErrorInfo,
    encode_RpcRetryInfo,
    encode_RpcStatus,
)
from quotad.counters cimport counters

from collections import namedtuple

from quotad.deferred import Deferred
from quotad.rpc.faults import refusal_for

cdef enum:
    OVERLOAD_RETRY_MS = 250

Outcome = namedtuple("Outcome", "code message body")


@cython.final
cdef class Reply:
    def __cinit__(self):
        self.body = Buffer()
        self.message = Buffer()
        self.scratch = Buffer()
        self.adopted = Refusal()

    cdef void reset(self) noexcept:
        self.code = 0
        self.body.clear()
        self.message.size = 0
        if self.deferred is not None:
            self.deferred = None

    cdef object take(self):
        """The Outcome, or a Deferred of it."""
        if self.deferred is not None:
            return self.deferred
        return Outcome(self.code, to_bytes(contents(self.message)).decode(errors="replace"), self.body.take())

    cdef int restore(self, object outcome) except -1:
        cdef bytes message = outcome.message.encode()
        self.reset()
        self.code = outcome.code
        append(self.message, text_of(message))
        return append(self.body, text_of(outcome.body))

    cdef int refuse(self, Refusal refusal) except -1:
        counters.refusals[refusal.reason] += 1
        return self.refuse_with(refusal.status())

    cdef int refuse_with(self, const Status* status) except -1:
        self.reset()
        self.code = status.code
        append(self.message, status.message)

        cdef RpcErrorInfo error = RpcErrorInfo(
            reason=status.reason,
            domain=literal("quotad"),
            metadata=status.metadata,
            metadata_count=status.metadata_count,
        )
        cdef RpcRetryInfo retry = RpcRetryInfo(retry_delay=status.retry_delay)
        self.scratch.size = 0
        encode_RpcErrorInfo(&error, self.scratch)
        cdef size_t error_size = self.scratch.size
        encode_RpcRetryInfo(&retry, self.scratch)

        cdef Any[2] details
        details[0].type_url = literal("type.googleapis.com/google.rpc.ErrorInfo")
        details[0].value = text_at(self.scratch.data, error_size)
        details[1].type_url = literal("type.googleapis.com/google.rpc.RetryInfo")
        details[1].value = text_at(self.scratch.data + error_size, self.scratch.size - error_size)
        cdef RpcStatus whole = RpcStatus(
            code=status.code, message=status.message, details=&details[0], details_count=2 if status.retry_delay else 1
        )
        return encode_RpcStatus(&whole, self.body)


cdef class Caller:
    """Whom a token belongs to."""


cdef class Authenticator:
    cdef Caller authenticate(self, Text authorization):
        """Takes the header's raw value, empty if there was none. None refuses the call with INVALID_TOKEN."""
        raise NotImplementedError


cdef class Handler:
    """One unary method. The listener sends the reply only once the journal has synced."""

    cdef int handle(self, Caller caller, Text request, Reply reply) except -1:
        raise NotImplementedError

    cdef int shed(self, Caller caller, Text request, Reply reply) except -1:
        """Refuses the call. A method that mixes work overrides this, and refuses only what can wait."""
        return reply.refuse(overloaded(reply.adopted))

    cdef int call(self, Caller caller, Text request, Reply reply, bint shed=False) except -1:
        """Any exception that escapes is a broken invariant, and must stop the daemon."""
        reply.reset()
        try:
            return self.shed(caller, request, reply) if shed else self.handle(caller, request, reply)
        except Exception as error:
            return reply.refuse(reply.adopted.adopt(refusal_for(error)))

    def answer(self, Caller caller not None, bytes request not None):
        """Runs a call that came by way of another machine. Returns a Deferred of its Outcome."""
        cdef Reply reply = Reply()
        self.call(caller, text_of(request), reply)
        return reply.deferred or Deferred(reply.take())


cdef Refusal overloaded(Refusal refusal):
    return refusal.start(ERROR_REASON_OVERLOADED, "the daemon is overloaded").retry_after(OVERLOAD_RETRY_MS)
