"""Decides what each call of a connection gets. Every status is held until the sync, whatever it says."""

cimport cython

from quotad.codec.memory cimport append, literal, text_of
from quotad.codec.messages cimport ERROR_REASON_OVERLOADED
from quotad.counters cimport count_call, counters
from quotad.rpc.http2.nghttp2 cimport NGHTTP2_CANCEL, check, load_nghttp2, nghttp2_submit_rst_stream
from quotad.rpc.listeners.native.calls cimport is_undecided
from quotad.rpc.listeners.native.request cimport IDENTITY, NO_TIMEOUT
from quotad.rpc.listeners.native.server cimport Route
from quotad.rpc.listeners.native.turns cimport monotonic_ns

import asyncio

from grpc import StatusCode

from quotad.rpc.listeners.native.exchange import Exchange
from quotad.rpc.listeners.native.request import NotGrpc
from quotad.rpc.listeners.status import CallFailed, not_one_message

load_nghttp2()

cdef enum:
    # For health and reflection, whose requests are a name or two: one message, and all that is yet to be read.
    STREAMED_BYTES = 16 << 10


@cython.final
cdef class Router:
    def __init__(self, Server server not None, wake):
        """`wake` is called when a streaming method has produced something."""
        self.server = server
        self.calls = Calls(server.budget)
        self.wake = wake

    cdef int begin(self, Call call) except -1:
        """The headers have arrived."""
        cdef Route route
        self.calls.recount(call)
        call.response.names_encodings = call.request.encoding != IDENTITY
        try:
            call.request.check_headers(self.server.header_bytes)
            route = self.server.route(call.request.path)
        except NotGrpc as failure:
            # A plain HTTP client may not read an answer until it has sent everything. Its body is dropped.
            call.foreign = True
            return self.finish(call, failure) if call.request.ended else 0
        except CallFailed as failure:
            return self.finish(call, failure)
        if call.request.timeout_ns != NO_TIMEOUT:
            call.deadline_ns = self.server.turns.arrived_ns + call.request.timeout_ns
        call.handler = route.handler
        if route.handler is None and (not route.needs_token or self.admit(call)):
            call.exchange = Exchange(route.serve, Stream(self, call))
        return 0

    cdef int add_data(self, Call call, Text data) except -1:
        if call.foreign:
            return 0
        cdef size_t capacity = call.request.body.capacity
        cdef bint unary = call.exchange is None
        # A small request has its token checked once, when it runs. Nobody without one may make us buffer more.
        if unary and call.request.body.size + data.size > capacity and not (call.admitted or self.admit(call)):
            return 0
        try:
            call.request.add_data(data, self.server.message_bytes if unary else <size_t>STREAMED_BYTES)
            if unary and call.request.body.size > call.request.first_size():
                raise not_one_message()
            if not unary and call.request.body.size > 2 * STREAMED_BYTES:
                raise CallFailed(StatusCode.RESOURCE_EXHAUSTED, "too many requests are waiting on this stream")
        except CallFailed as failure:
            return self.finish(call, failure)
        if call.request.body.capacity != capacity:
            self.calls.recount(call)
            if self.calls.is_full():
                return self.refuse_for_memory(call)
        if not unary:
            call.exchange.wake()
        return 0

    cdef int end(self, Call call) except -1:
        """The whole request has arrived."""
        if call.foreign:
            return self.begin(call)
        if call.exchange is not None:
            call.exchange.wake()
            return 0
        # Inflating is work that nobody without a token may ask for.
        if call.request.encoding != IDENTITY and not (call.admitted or self.admit(call)):
            return 0
        if self.calls.is_full():
            return self.refuse_for_memory(call)
        try:
            return self.run(call)
        except CallFailed as failure:
            return self.finish(call, failure)

    cdef int run(self, Call call) except -1:
        if call.request.timeout_ns != NO_TIMEOUT and monotonic_ns() >= call.deadline_ns:
            raise CallFailed(StatusCode.DEADLINE_EXCEEDED, "the deadline passed before the call ran")
        call.waiting_since_ns = self.server.turns.arrived_ns
        cdef Text message = call.request.only_message(self.server.message_bytes)
        cdef bint shed = call.handler.sheddable and self.server.turns.should_shed(message.size)
        self.server.dispatcher.run(call.handler, call.request.authorization, message, shed)
        if self.server.dispatcher.reply.deferred is None:
            return self.answer(call)
        call.exchange = Postponed(self, call, self.server.dispatcher.reply.deferred)
        return 0

    cdef bint admit(self, Call call) except -1:
        call.admitted = self.server.dispatcher.admit(call.request.authorization) is not None
        if not call.admitted:
            self.answer(call)
        return call.admitted

    cdef int refuse_for_memory(self, Call call) except -1:
        self.server.dispatcher.refuse(ERROR_REASON_OVERLOADED, "too many bytes of requests and replies are waiting")
        return self.answer(call)

    cdef int answer(self, Call call) except -1:
        """Ends the call with the dispatcher's reply."""
        call.response.set_reply(self.server.dispatcher.reply)
        return self.finish(call, None)

    cdef int finish(self, Call call, object failure) except -1:
        cdef bytes message
        if failure is not None:
            message = str(failure).encode()
            call.response.set_status(failure.status.value[0], text_of(message), literal(""))
            if isinstance(failure, NotGrpc):
                call.response.http_status = failure.http_status
                if not call.request.is_head:
                    message += b"\n"
                    append(call.response.body, text_of(message))
        if call.exchange is not None:
            call.exchange.cancel()
        self.calls.hold(call)
        return 0

    cdef int release_block(self) except -1:
        """The block that the oldest held calls wait for is on disk."""
        cdef Call call
        cdef bint last = False
        cdef int64_t now_ns = monotonic_ns()
        while not last:
            call = self.calls.take_held()
            last = call.ends_block
            if call.handler is not None and call.handler.timed:
                count_call(&counters, now_ns - call.waiting_since_ns)
            if call.closed:
                self.close(call)
            else:
                call.waiting_since_ns = self.server.turns.now_ns
                self.answered_early |= not call.request.ended
                call.response.complete = True
                call.response.submit(self.session, call.stream_id)
        return 0

    cdef int expire(self, int64_t now_ns) except -1:
        cdef Call call
        cdef bint stalled
        for call in self.calls.snapshot():
            stalled = now_ns - call.waiting_since_ns > self.server.stall_ns
            if call.held:
                continue
            if call.decided:
                if stalled:
                    check(nghttp2_submit_rst_stream(self.session, 0, call.stream_id, NGHTTP2_CANCEL))
            elif now_ns >= call.deadline_ns:
                self.finish(call, CallFailed(StatusCode.DEADLINE_EXCEEDED, "the deadline passed"))
            elif stalled and call.exchange is None:
                self.finish(call, CallFailed(StatusCode.DEADLINE_EXCEEDED, "the request took too long to arrive"))
        return 0

    cdef int close(self, Call call) except -1:
        if call.exchange is not None and not call.decided:
            self.finish(call, None)  # Held, it goes on counting until its task has had a turn to stop.
        return self.calls.close(call)


@cython.final
cdef class Postponed:
    """Stands in for the Exchange of a unary call whose handler answers later."""

    cdef Router router
    cdef Call call

    def __init__(self, Router router, Call call, deferred):
        self.router = router
        self.call = call
        deferred.then(self.schedule)

    def schedule(self, outcome):
        # The outcome may be given from inside one of the library's callbacks, where nothing may be sent.
        asyncio.get_running_loop().call_soon(self.answer, outcome)

    def answer(self, outcome):
        cdef Router router = self.router
        if router is not None:
            router.server.dispatcher.reply.restore(outcome)
            router.answer(self.call)
            asyncio.get_running_loop().call_soon(router.wake)  # Answers that came together leave in one write.

    def cancel(self):
        self.router = self.call = None


@cython.final
cdef class Stream:
    """A call, as its Exchange sees it. The exchange is cancelled when the call is decided or closed."""

    cdef Router router
    cdef Call call

    def __init__(self, Router router, Call call):
        self.router = router
        self.call = call

    @property
    def ended(self):
        return self.call.request.ended

    def take_message(self):
        return self.call.request.take_message(STREAMED_BYTES)

    def send_message(self, bytes message not None, when_sent):
        if not is_undecided(self.call):
            return
        if self.call.admitted and not self.router.admit(self.call):  # Its token has been revoked.
            self.router.wake()
            return
        self.call.response.add_message(text_of(message))
        self.call.response.when_sent = when_sent
        self.call.response.submit(self.router.session, self.call.stream_id)
        self.router.calls.recount(self.call)
        self.router.wake()

    def finish(self, failure):
        if is_undecided(self.call):
            self.router.finish(self.call, failure)
            self.router.wake()
