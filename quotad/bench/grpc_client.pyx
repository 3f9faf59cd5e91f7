"""One gRPC connection to QuotaService, on libnghttp2."""

cimport cython
from libc.stdint cimport SIZE_MAX, int32_t, uint8_t, uint32_t
from libc.string cimport memcpy

from quotad.bench.calls cimport encode_call, judge_reply
from quotad.bench.driver cimport CHARGE, COMMIT, OK, RESERVE, UNAVAILABLE, UNKNOWN, Connection, Driver, Lane
from quotad.codec.memory cimport Text, append, contents, literal, room, same_text, text_at, text_of
from quotad.rpc.http2 cimport nghttp2 as h2
from quotad.rpc.http2.framing cimport PREFIX_BYTES, prefixed_length, write_prefix
from quotad.rpc.http2.nghttp2 cimport check, fixed_header, load_nghttp2, nghttp2_frame, nghttp2_session, text_of_bytes
from quotad.rpc.http2.session cimport collect_output, pooled_memory

from quotad.bench import BenchError

load_nghttp2()

cdef enum:
    HEADER_COUNT = 7
    PATH_HEADER = 2
    WINDOW_BYTES = 1 << 30
    NO_STATUS = -1
    BATCH = 3  # In PATHS, after the verbs.

cdef h2.nghttp2_nv[BATCH + 1] PATHS
PATHS[<int>RESERVE] = fixed_header(":path", "/quotad.v1.QuotaService/Reserve")
PATHS[<int>COMMIT] = fixed_header(":path", "/quotad.v1.QuotaService/Commit")
PATHS[<int>CHARGE] = fixed_header(":path", "/quotad.v1.QuotaService/Charge")
PATHS[<int>BATCH] = fixed_header(":path", "/quotad.v1.QuotaService/Batch")


@cython.final
cdef class GrpcConnection(Connection):
    cdef nghttp2_session* session
    cdef h2.nghttp2_nv[HEADER_COUNT] headers
    cdef bytes authority
    cdef bytes authorization

    def __init__(self, Driver driver, str authority, str token, bint tls):
        super().__init__(driver)
        self.authority, self.authorization = authority.encode(), f"Bearer {token}".encode()
        self.headers[0] = fixed_header(":method", "POST")
        self.headers[1] = fixed_header(":scheme", "https") if tls else fixed_header(":scheme", "http")
        self.headers[3] = fixed_header(":authority", self.authority)
        self.headers[4] = fixed_header("content-type", "application/grpc")
        self.headers[5] = fixed_header("te", "trailers")
        self.headers[6] = fixed_header("authorization", self.authorization)
        open_session(self)

    def __dealloc__(self):
        if self.session != NULL:
            h2.nghttp2_session_del(self.session)

    cdef int send(self, Lane lane) except -1:
        lane.request.size = lane.reply.size = lane.complaint.size = lane.sent_bytes = 0
        lane.status = NO_STATUS
        room(lane.request, PREFIX_BYTES)
        lane.request.size = PREFIX_BYTES
        encode_call(self.driver, lane, lane.request)
        write_prefix(lane.request.data, lane.request.size - PREFIX_BYTES)
        cdef h2.nghttp2_data_provider body
        body.source.ptr, body.read_callback = <void*>lane, read_request
        self.headers[PATH_HEADER] = PATHS[<int>BATCH if self.driver.batch else <int>lane.verb]
        check(h2.nghttp2_submit_request(self.session, NULL, self.headers, HEADER_COUNT, &body, <void*>lane))
        return 0

    cdef int receive(self, Text data) except -1:
        check(h2.nghttp2_session_mem_recv(self.session, <const uint8_t*>data.data, data.size))
        return 0

    cdef int flush(self) except -1:
        collect_output(self.session, self.output, SIZE_MAX)
        return Connection.flush(self)


cdef int open_session(GrpcConnection connection) except -1:
    cdef h2.nghttp2_session_callbacks* callbacks = NULL
    cdef h2.nghttp2_option* option = NULL
    try:
        check(h2.nghttp2_session_callbacks_new(&callbacks))
        h2.nghttp2_session_callbacks_set_on_header_callback(callbacks, on_header)
        h2.nghttp2_session_callbacks_set_on_data_chunk_recv_callback(callbacks, on_data)
        h2.nghttp2_session_callbacks_set_on_frame_recv_callback(callbacks, on_frame)
        h2.nghttp2_session_callbacks_set_on_stream_close_callback(callbacks, on_close)
        check(h2.nghttp2_option_new(&option))
        h2.nghttp2_option_set_no_http_messaging(option, 1)
        check(h2.nghttp2_session_client_new3(&connection.session, callbacks, NULL, option, pooled_memory()))
    finally:
        h2.nghttp2_option_del(option)
        h2.nghttp2_session_callbacks_del(callbacks)
    cdef h2.nghttp2_settings_entry[3] settings = [
        h2.nghttp2_settings_entry(h2.NGHTTP2_SETTINGS_ENABLE_PUSH, 0),
        h2.nghttp2_settings_entry(h2.NGHTTP2_SETTINGS_INITIAL_WINDOW_SIZE, WINDOW_BYTES),
        h2.nghttp2_settings_entry(h2.NGHTTP2_SETTINGS_NO_RFC7540_PRIORITIES, 1),
    ]
    check(h2.nghttp2_submit_settings(connection.session, h2.NGHTTP2_FLAG_NONE, settings, 3))
    check(h2.nghttp2_session_set_local_window_size(connection.session, h2.NGHTTP2_FLAG_NONE, 0, WINDOW_BYTES))
    return 0


cdef inline Lane lane_of(nghttp2_session* session, int32_t stream_id):
    cdef void* lane = h2.nghttp2_session_get_stream_user_data(session, stream_id)
    if lane == NULL:
        raise BenchError(f"the server used stream {stream_id}, which carries no call")
    return <Lane>lane


cdef ssize_t read_request(
    nghttp2_session* session,
    int32_t stream_id,
    uint8_t* target,
    size_t space,
    uint32_t* flags,
    h2.nghttp2_data_source* source,
    void* unused,
) except -902:
    cdef Lane lane = <Lane>source.ptr
    cdef size_t size = min(space, lane.request.size - lane.sent_bytes)
    memcpy(target, lane.request.data + lane.sent_bytes, size)
    lane.sent_bytes += size
    if lane.sent_bytes == lane.request.size:
        flags[0] |= h2.NGHTTP2_DATA_FLAG_EOF
    return size


cdef int on_header(
    nghttp2_session* session,
    const nghttp2_frame* frame,
    const uint8_t* name,
    size_t name_size,
    const uint8_t* value,
    size_t value_size,
    uint8_t flags,
    void* unused,
) except -902:
    cdef int32_t stream_id = h2.frame_header(frame).stream_id
    if same_text(text_of_bytes(name, name_size), literal("grpc-status")):
        lane_of(session, stream_id).status = status_code(value, value_size)
    elif same_text(text_of_bytes(name, name_size), literal("grpc-message")):
        append(lane_of(session, stream_id).complaint, text_of_bytes(value, value_size))
    return 0


cdef inline int status_code(const uint8_t* digits, size_t size) noexcept:
    if size == 1:
        return digits[0] - c"0"
    return 10 * (digits[0] - c"0") + digits[1] - c"0" if size == 2 else UNKNOWN


cdef int on_data(
    nghttp2_session* session, uint8_t flags, int32_t stream_id, const uint8_t* data, size_t size, void* unused
) except -902:
    return append(lane_of(session, stream_id).reply, text_of_bytes(data, size))


cdef int on_frame(nghttp2_session* session, const nghttp2_frame* frame, void* unused) except -902:
    if h2.frame_header(frame).type == h2.NGHTTP2_GOAWAY:
        raise BenchError("the server is closing the connection")
    return 0


cdef int on_close(nghttp2_session* session, int32_t stream_id, uint32_t error_code, void* unused) except -902:
    cdef Lane lane = lane_of(session, stream_id)
    cdef Driver driver = lane.connection.driver
    if lane.status == NO_STATUS:
        lane.status = UNAVAILABLE if error_code == h2.NGHTTP2_REFUSED_STREAM else UNKNOWN
        append(lane.complaint, text_of(b"the call ended with no gRPC status: " + h2.nghttp2_http2_strerror(error_code)))
    if lane.status == OK:
        judge_reply(driver, lane, message_in(contents(lane.reply)))
    else:
        while lane.judged < lane.count:
            driver.judge(lane, lane.status, literal(""), contents(lane.complaint))
    return driver.advance(lane)


cdef inline Text message_in(Text body) except *:
    if body.size < PREFIX_BYTES or body.data[0] or prefixed_length(body.data) != body.size - PREFIX_BYTES:
        raise BenchError("a reply is not one uncompressed gRPC message")
    return text_at(body.data + PREFIX_BYTES, body.size - PREFIX_BYTES)
