"""A libnghttp2 server session: turns bytes into events on calls, which the router decides. It does no I/O."""

cimport cython
from libc.stdint cimport uint8_t, uint32_t

from quotad.rpc.http2 cimport nghttp2 as h2
from quotad.rpc.http2.nghttp2 cimport check, frame_header, nghttp2_frame, nghttp2_frame_hd, nghttp2_rcbuf
from quotad.rpc.http2.session cimport pooled_memory, server_options
from quotad.rpc.listeners.native.calls cimport is_undecided
from quotad.rpc.listeners.native.server cimport Server

from quotad.rpc.http2 import Http2Error

cdef enum:
    # Fixed and large, so that flow control never slows a client. Memory is bounded by the budget instead.
    STREAM_WINDOW_BYTES = 8 << 20
    CONNECTION_WINDOW_BYTES = 64 << 20
    # Headers this many times over the limit are not worth reading to the end for the sake of a polite refusal.
    HOPELESS_HEADERS = 4


cdef int on_begin_headers(nghttp2_session* handle, const nghttp2_frame* frame, void* user) except -902:
    cdef Http2Session session = <Http2Session>user
    cdef int32_t stream_id = frame_header(frame).stream_id
    session.opening = None
    if stream_id <= session.highest_stream_id:
        return 0  # Trailers, which a gRPC request does not have.
    session.highest_stream_id = stream_id
    if session.router.calls.is_full():
        check(h2.nghttp2_submit_rst_stream(handle, 0, stream_id, h2.NGHTTP2_REFUSED_STREAM))
        return h2.NGHTTP2_ERR_TEMPORAL_CALLBACK_FAILURE
    session.opening = session.newest = session.router.calls.open(stream_id)
    session.last_call_ns = session.opening.waiting_since_ns = session.router.server.turns.now_ns
    return check(h2.nghttp2_session_set_stream_user_data(handle, stream_id, <void*>session.opening))


cdef int on_header(
    nghttp2_session* handle, const nghttp2_frame* frame, nghttp2_rcbuf* name, nghttp2_rcbuf* value, uint8_t flags,
    void* user,
) except -902:
    if (<Http2Session>user).opening is None:
        return 0
    (<Http2Session>user).opening.request.add_header(name, value)
    cdef size_t hopeless_bytes = HOPELESS_HEADERS * (<Http2Session>user).router.server.header_bytes
    if (<Http2Session>user).opening.request.header_bytes > hopeless_bytes:
        raise Http2Error("the headers are far past the limit")
    return 0


cdef int on_data(
    nghttp2_session* handle, uint8_t flags, int32_t stream_id, const uint8_t* data, size_t size, void* user
) except -902:
    cdef Call call = (<Http2Session>user).call_of(stream_id)
    if call is not None and is_undecided(call):
        (<Http2Session>user).router.add_data(call, h2.text_of_bytes(data, size))
    return 0


cdef int on_frame_received(nghttp2_session* handle, const nghttp2_frame* frame, void* user) except -902:
    cdef Http2Session session = <Http2Session>user
    cdef const nghttp2_frame_hd* header = frame_header(frame)
    cdef Call call
    if header.type == h2.NGHTTP2_SETTINGS:
        session.greeted = True
    elif header.type == h2.NGHTTP2_PING and header.flags & h2.NGHTTP2_FLAG_ACK and session.warned:
        session.dismiss()
    elif header.type == h2.NGHTTP2_HEADERS and session.opening is not None and not session.opening.decided:
        call, session.opening = session.opening, None
        session.router.begin(call)
    if header.type in (h2.NGHTTP2_HEADERS, h2.NGHTTP2_DATA) and header.flags & h2.NGHTTP2_FLAG_END_STREAM:
        call = session.call_of(header.stream_id)
        if call is not None:
            call.request.ended = True
            if is_undecided(call):
                session.router.end(call)
    return 0


cdef int on_frame_sent(nghttp2_session* handle, const nghttp2_frame* frame, void* user) except -902:
    """Tells a client that is still sending to a call that has been answered to stop."""
    cdef const nghttp2_frame_hd* header = frame_header(frame)
    if not (<Http2Session>user).router.answered_early or header.type != h2.NGHTTP2_HEADERS:
        return 0
    cdef Call call = (<Http2Session>user).call_of(header.stream_id)
    if header.flags & h2.NGHTTP2_FLAG_END_STREAM and call is not None and not call.request.ended:
        check(h2.nghttp2_submit_rst_stream(handle, 0, header.stream_id, h2.NGHTTP2_NO_ERROR))
    return 0


cdef int on_stream_closed(nghttp2_session* handle, int32_t stream_id, uint32_t error_code, void* user) except -902:
    cdef Http2Session session = <Http2Session>user
    cdef Call call = session.call_of(stream_id)
    if call is None:
        return 0
    if call is session.newest:
        session.opening = session.newest = None
    session.last_call_ns = session.router.server.turns.now_ns
    return session.router.close(call)


cdef h2.nghttp2_session_callbacks* callbacks

h2.load_nghttp2()
check(h2.nghttp2_session_callbacks_new(&callbacks))
h2.nghttp2_session_callbacks_set_on_begin_headers_callback(callbacks, on_begin_headers)
h2.nghttp2_session_callbacks_set_on_header_callback2(callbacks, on_header)
h2.nghttp2_session_callbacks_set_on_data_chunk_recv_callback(callbacks, on_data)
h2.nghttp2_session_callbacks_set_on_frame_recv_callback(callbacks, on_frame_received)
h2.nghttp2_session_callbacks_set_on_frame_send_callback(callbacks, on_frame_sent)
h2.nghttp2_session_callbacks_set_on_stream_close_callback(callbacks, on_stream_closed)


@cython.final
cdef class Http2Session:
    def __init__(self, Server server not None, wake):
        self.router = Router(server, wake)
        check(h2.nghttp2_session_server_new3(&self.handle, callbacks, <void*>self, server_options(), pooled_memory()))
        self.router.session = self.handle
        cdef h2.nghttp2_settings_entry[4] settings
        settings[0] = h2.nghttp2_settings_entry(h2.NGHTTP2_SETTINGS_MAX_CONCURRENT_STREAMS, server.streams)
        settings[1] = h2.nghttp2_settings_entry(h2.NGHTTP2_SETTINGS_INITIAL_WINDOW_SIZE, STREAM_WINDOW_BYTES)
        settings[2] = h2.nghttp2_settings_entry(h2.NGHTTP2_SETTINGS_MAX_HEADER_LIST_SIZE, server.header_bytes)
        settings[3] = h2.nghttp2_settings_entry(h2.NGHTTP2_SETTINGS_NO_RFC7540_PRIORITIES, 1)
        check(h2.nghttp2_submit_settings(self.handle, 0, settings, 4))
        check(h2.nghttp2_session_set_local_window_size(self.handle, 0, 0, CONNECTION_WINDOW_BYTES))

    cdef int receive(self, Text data) except -1:
        check(h2.nghttp2_session_mem_recv(self.handle, <const uint8_t*>data.data, data.size))
        return 0

    cdef Call call_of(self, int32_t stream_id):
        if self.newest is not None and self.newest.stream_id == stream_id:
            return self.newest
        cdef void* call = h2.nghttp2_session_get_stream_user_data(self.handle, stream_id)
        return <Call>call if call != NULL else None

    cdef int warn(self) except -1:
        """The GOAWAY that refuses nothing yet. Send it, then `ping`: the answer shows that the client has seen it."""
        self.warned = True
        return check(h2.nghttp2_submit_shutdown_notice(self.handle))

    cdef int ping(self) except -1:
        return check(h2.nghttp2_submit_ping(self.handle, 0, NULL))

    cdef int dismiss(self) except -1:
        """The final GOAWAY. Later streams never run, so the client can safely send them elsewhere."""
        if self.dismissed:
            return 0
        self.dismissed = True
        cdef int32_t last_stream_id = h2.nghttp2_session_get_last_proc_stream_id(self.handle)
        return check(h2.nghttp2_submit_goaway(self.handle, 0, last_stream_id, h2.NGHTTP2_NO_ERROR, NULL, 0))

    cdef bint is_finished(self) noexcept:
        return not h2.nghttp2_session_want_read(self.handle) and not h2.nghttp2_session_want_write(self.handle)

    cdef int close(self) except -1:
        if self.handle == NULL:
            return 0
        self.opening = self.newest = None
        for call in self.router.calls.snapshot():
            self.router.close(call)
        while self.router.calls.first_held is not None:
            self.router.close(self.router.calls.take_held())
        h2.nghttp2_session_del(self.handle)
        self.handle = self.router.session = NULL
        self.router.wake = None
        return 0
