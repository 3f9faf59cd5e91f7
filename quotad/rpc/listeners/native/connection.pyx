"""An asyncio protocol that moves bytes between a transport and a session: one write for each group of replies."""

cimport cython
from libc.stdint cimport int64_t

from quotad.codec.memory cimport Buffer, Text, text_at
from quotad.rpc.http2.session cimport collect_output
from quotad.rpc.listeners.native.server cimport Server
from quotad.rpc.listeners.native.session cimport Http2Session
from quotad.rpc.listeners.native.turns cimport Turns, monotonic_ns

import logging

from quotad.rpc.http2 import Http2Error

log = logging.getLogger(__name__)

cdef enum:
    # Enough for every stream of a connection to bring a small request, so that few are left half read.
    SLICE_BYTES = 64 << 10
    WRITE_BYTES = 64 << 10
    # With this much waiting for the sync, a connection has had its share of the turn.
    GROUP_BYTES = 4 << 20
    # How long a client gets to answer the first GOAWAY, and to hang up after the last byte.
    COURTESY_NS = 1_000_000_000

cdef Buffer output = Buffer()


@cython.final
cdef class Connection:
    cdef Server server
    cdef Http2Session session  # None before the transport is ready, and once there is nothing more to say.
    cdef object transport
    cdef object write
    cdef object release
    cdef object when_lost
    cdef bytes unparsed  # From `parsed` on.
    cdef size_t parsed
    cdef int64_t arrived_ns
    cdef bint queued
    cdef bint reading
    cdef bint backed_up
    cdef int64_t backed_up_since_ns
    cdef int64_t phase_since_ns  # When it opened, began to drain, or hung up.

    def __init__(self, Server server not None, when_lost):
        self.server = server
        self.when_lost = when_lost

    def connection_made(self, transport):
        self.transport = transport
        self.write = transport.write
        self.release = self.send_group
        self.reading = True
        transport.set_write_buffer_limits(WRITE_BYTES)
        self.session = Http2Session(self.server, self.wake)
        self.phase_since_ns = self.session.last_call_ns = monotonic_ns()
        self.flush()

    def connection_lost(self, error):
        self.close_session()
        self.transport = self.write = self.release = None
        self.when_lost()

    def data_received(self, bytes data not None):
        if self.session is None:
            return
        cdef Turns turns = self.server.turns
        self.unparsed = data if self.unparsed is None else self.unparsed[self.parsed:] + data
        self.parsed = 0
        self.arrived_ns = monotonic_ns()
        turns.queued_bytes += len(data)
        # When the queue is full the bytes are parsed at once, and the budget refuses the calls that do not fit.
        while self.unparsed is not None and (turns.has_room() or turns.queued_bytes > turns.queue_limit_bytes):
            self.parse_slice()
        if self.unparsed is not None and not self.queued:
            self.queued = True
            turns.enqueue(self.step)
        self.settle()

    def step(self):
        if self.unparsed is not None:
            self.parse_slice()
            self.settle()
        self.queued = self.unparsed is not None
        return self.queued

    def eof_received(self):
        self.close_session()
        self.phase_since_ns = monotonic_ns()

    def pause_writing(self):
        self.backed_up = True
        self.backed_up_since_ns = monotonic_ns()

    def resume_writing(self):
        self.backed_up = False
        self.wake()

    def send_group(self):
        if self.session is None:
            return
        self.server.turns.end_turn()
        try:
            self.session.router.release_block()
            self.flush()
        except Exception as error:
            self.drop(error)

    def wake(self):
        """For whatever happens to the session other than a read or a sync."""
        if self.session is None:
            return
        try:
            self.await_sync()
            self.flush()
        except Exception as error:
            self.drop(error)

    def check_timeouts(self):
        cdef int64_t now_ns = monotonic_ns()
        cdef int64_t phase_ns = now_ns - self.phase_since_ns
        if self.session is None:
            if phase_ns > (self.server.stall_ns if self.has_unsent_bytes() else <int64_t>COURTESY_NS):
                self.abort()
        elif self.backed_up and now_ns - self.backed_up_since_ns > self.server.stall_ns:
            self.abort()
        elif not self.session.greeted and phase_ns > self.server.handshake_ns:
            self.abort()
        elif self.session.router.calls.count == 0 and now_ns - self.session.last_call_ns > self.server.idle_ns:
            self.drain()
        if self.session is not None:
            if self.session.warned and now_ns - self.phase_since_ns > COURTESY_NS:
                self.session.dismiss()
            self.session.router.expire(now_ns)
            self.wake()

    def drain(self):
        if self.session is None or self.session.warned:
            return
        self.phase_since_ns = monotonic_ns()
        self.session.warn()
        self.wake()  # The library would send the PING first.
        if self.session is not None:
            self.session.ping()
            self.wake()

    def abort(self):
        self.close_session()
        if self.transport is not None:
            self.transport.abort()

    cdef int parse_slice(self) except -1:
        cdef bytes owner = self.unparsed
        cdef Text piece = text_at(<const char*>owner + self.parsed, min(self.unparsed_bytes(), <size_t>SLICE_BYTES))
        self.skip(piece.size)
        self.server.turns.begin_work(self.arrived_ns)
        try:
            self.session.receive(piece)
        except Exception as error:
            self.drop(error)
        self.server.turns.end_work()
        return 0

    cdef size_t unparsed_bytes(self) except? 0:
        return 0 if self.unparsed is None else len(self.unparsed) - self.parsed

    cdef int skip(self, size_t size) except -1:
        self.parsed += size
        self.server.turns.queued_bytes -= size
        if self.unparsed_bytes() == 0:
            self.unparsed = None
        return 0

    cdef int settle(self) except -1:
        """After parsing. Frames that answer no call, such as a PING's, go out with the replies if any are due."""
        if self.session is None:
            return 0
        try:
            return self.throttle() if self.await_sync() else self.flush()
        except Exception as error:
            return self.drop(error)

    cdef bint await_sync(self) except -1:
        """Whether there were new replies to wait with."""
        if not self.session.router.calls.end_group():
            return False
        self.server.after_sync(self.release)
        return True

    cdef int flush(self) except -1:
        cdef bint more = True
        # A write can call back into this object, and so can end the session.
        while more and not self.backed_up and self.session is not None:
            output.size = 0
            more = collect_output(self.session.handle, output, WRITE_BYTES)
            if output.size and not self.transport.is_closing():
                self.write(output.take())
        if self.session is None:
            return 0
        return self.hang_up() if self.session.is_finished() else self.throttle()

    cdef int throttle(self) except -1:
        cdef bint reading = not self.backed_up and self.session.router.calls.held_bytes < GROUP_BYTES
        reading = reading and self.unparsed_bytes() < SLICE_BYTES
        if reading != self.reading:
            self.reading = reading
            if reading:
                self.transport.resume_reading()
            else:
                self.transport.pause_reading()
        return 0

    cdef int hang_up(self) except -1:
        """Closing with input unread would reset the connection, and could lose the last replies on their way."""
        self.close_session()
        self.phase_since_ns = monotonic_ns()
        if self.transport.is_closing():
            return 0
        self.transport.resume_reading()
        if self.transport.can_write_eof():
            self.transport.write_eof()
        else:
            self.transport.close()
        return 0

    cdef int drop(self, object error) except -1:
        if isinstance(error, Http2Error):
            log.debug("closing a connection: %s", error)
        else:
            log.error("closing a connection", exc_info=error)
        return self.hang_up()

    cdef bint has_unsent_bytes(self) except -1:
        return self.transport is not None and self.transport.get_write_buffer_size() > 0

    cdef int close_session(self) except -1:
        cdef Http2Session session = self.session
        self.session = None
        self.skip(self.unparsed_bytes())
        return 0 if session is None else session.close()
