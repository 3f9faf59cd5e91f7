"""Writes a call's headers, messages and status into its session."""

cimport cython
from libc.stdint cimport uint8_t, uint32_t
from libc.string cimport memcpy

from quotad.codec.memory cimport contents, room, text_at
from quotad.rpc.http2.framing cimport PREFIX_BYTES, write_prefix
from quotad.rpc.http2.nghttp2 cimport (
    NGHTTP2_DATA_FLAG_EOF,
    NGHTTP2_DATA_FLAG_NO_END_STREAM,
    NGHTTP2_ERR_DEFERRED,
    NGHTTP2_NV_FLAG_NO_INDEX,
    check,
    fixed_header,
    header,
    load_nghttp2,
    nghttp2_data_provider,
    nghttp2_data_source,
    nghttp2_session_resume_data,
    nghttp2_submit_response,
    nghttp2_submit_trailer,
)

load_nghttp2()

cdef enum:
    MAX_HEADERS = 7

cdef list STATUS_NUMBERS = [b"%d" % code for code in range(17)]
cdef const char* HEX_DIGITS = "0123456789ABCDEF"
cdef const char* BASE64_DIGITS = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/"


# The standard library has both encodings, but through Python objects they would double the cost of a refusal.
cdef int append_percent_encoded(Buffer target, Text text) except -1:
    cdef char* out = room(target, 3 * text.size)
    cdef uint8_t octet
    cdef size_t index
    for index in range(text.size):
        octet = text.data[index]
        # HTTP/2 forbids a space at either end of a value.
        if (c" " < octet <= c"~" and octet != c"%") or (octet == c" " and 0 < index < text.size - 1):
            out[0] = octet
            out += 1
        else:
            out[0], out[1], out[2] = c"%", HEX_DIGITS[octet >> 4], HEX_DIGITS[octet & 15]
            out += 3
    target.size = out - target.data
    return 0


cdef int append_unpadded_base64(Buffer target, Text text) except -1:
    cdef char* out = room(target, text.size // 3 * 4 + 4)
    cdef const uint8_t* octets = <const uint8_t*>text.data
    cdef size_t index = 0
    cdef uint32_t group
    while index < text.size:
        group = <uint32_t>octets[index] << 16
        if index + 1 < text.size:
            group |= <uint32_t>octets[index + 1] << 8
        if index + 2 < text.size:
            group |= octets[index + 2]
        out[0], out[1] = BASE64_DIGITS[group >> 18], BASE64_DIGITS[group >> 12 & 63]
        out[2], out[3] = BASE64_DIGITS[group >> 6 & 63], BASE64_DIGITS[group & 63]
        out += 4
        index += 3
    target.size += (text.size * 4 + 2) // 3
    return 0


cdef ssize_t read_body(
    nghttp2_session* session,
    int32_t stream_id,
    uint8_t* target,
    size_t space,
    uint32_t* flags,
    nghttp2_data_source* source,
    void* unused,
) except -902:
    cdef Response response = <Response>source.ptr
    cdef nghttp2_nv[MAX_HEADERS] trailers
    cdef size_t size = min(space, response.body.size - response.sent)
    memcpy(target, response.body.data + response.sent, size)
    response.sent += size
    if response.sent < response.body.size:
        return size
    if response.complete:
        flags[0] |= NGHTTP2_DATA_FLAG_EOF | NGHTTP2_DATA_FLAG_NO_END_STREAM
        check(nghttp2_submit_trailer(session, stream_id, trailers, response.write_status(trailers)))
        return size
    if size == 0:
        return NGHTTP2_ERR_DEFERRED
    response.sent = response.body.size = 0
    response.when_sent()
    return size


@cython.final
@cython.no_gc
cdef class Response:
    def __cinit__(self):
        self.body = Buffer()
        self.status_text = Buffer()
        self.reset()

    cdef void reset(self) noexcept:
        self.body.size = self.sent = self.status_text.size = self.message_size = 0
        self.code = 0
        self.http_status = 200
        self.names_encodings = self.started = self.complete = False

    cdef int add_message(self, Text message) except -1:
        cdef char* start = room(self.body, PREFIX_BYTES + message.size)
        write_prefix(start, message.size)
        memcpy(start + PREFIX_BYTES, message.data, message.size)
        self.body.size += PREFIX_BYTES + message.size
        return 0

    cdef int set_status(self, int code, Text message, Text details) except -1:
        if not 0 <= code < len(STATUS_NUMBERS):
            raise ValueError(f"{code} is not a gRPC status code")
        self.code = code
        append_percent_encoded(self.status_text, message)
        self.message_size = self.status_text.size
        return append_unpadded_base64(self.status_text, details)

    cdef int set_reply(self, Reply reply) except -1:
        if reply.code == 0:
            return self.add_message(contents(reply.body))
        return self.set_status(reply.code, contents(reply.message), contents(reply.body))

    cdef int submit(self, nghttp2_session* session, int32_t stream_id) except -1:
        """Hands over what there is so far. A status with no message before it goes as Trailers-Only."""
        if self.started:
            nghttp2_session_resume_data(session, stream_id)  # It fails, harmlessly, unless the body had run dry.
            return 0
        self.started = True
        cdef nghttp2_nv[MAX_HEADERS] headers
        cdef size_t count = 2
        if self.http_status == 200:
            headers[0] = fixed_header(":status", "200")
        elif self.http_status == 415:
            headers[0] = fixed_header(":status", "415")
        else:
            headers[0], headers[2] = fixed_header(":status", "405"), fixed_header("allow", "POST")
            count += 1
        headers[1] = fixed_header("content-type", "application/grpc")
        if self.http_status != 200:
            headers[1] = fixed_header("content-type", "text/plain")
        if self.names_encodings:
            headers[count] = fixed_header("grpc-accept-encoding", "identity,deflate,gzip")
            count += 1
        if self.complete and self.body.size == 0:
            count += self.write_status(&headers[count])
            return check(nghttp2_submit_response(session, stream_id, headers, count, NULL))
        cdef nghttp2_data_provider provider
        provider.source.ptr = <void*>self
        provider.read_callback = read_body
        return check(nghttp2_submit_response(session, stream_id, headers, count, &provider))

    cdef size_t write_status(self, nghttp2_nv* headers) noexcept:
        if self.code == 0:
            headers[0] = fixed_header("grpc-status", "0")
            return 1
        cdef Text message = text_at(self.status_text.data, self.message_size)
        cdef Text details = text_at(message.data + message.size, self.status_text.size - message.size)
        headers[0] = fixed_header("grpc-status", <bytes>STATUS_NUMBERS[self.code])
        # These rarely repeat, and indexing them would push the headers that do out of HPACK's table.
        headers[1] = header("grpc-message", message, NGHTTP2_NV_FLAG_NO_INDEX)
        headers[2] = header("grpc-status-details-bin", details, NGHTTP2_NV_FLAG_NO_INDEX)
        return 3 if details.size else 2
