"""Reads a call's headers and messages, as gRPC's PROTOCOL-HTTP2.md defines them. Bad input raises CallFailed."""

cimport cython
from libc.string cimport memmove

from quotad.codec.memory cimport append, literal, same_text, text_at, text_of, to_bytes
from quotad.rpc.http2.framing cimport PREFIX_BYTES, prefixed_length
from quotad.rpc.http2.nghttp2 cimport (
    load_nghttp2,
    nghttp2_rcbuf_decref,
    nghttp2_rcbuf_get_buf,
    nghttp2_rcbuf_incref,
    nghttp2_vec,
    text_of_bytes,
)

from grpc import StatusCode

from quotad.rpc.listeners.compression import inflate
from quotad.rpc.listeners.status import CallFailed, not_one_message, too_large

load_nghttp2()

cdef enum:
    HEADER_OVERHEAD_BYTES = 32  # As HTTP/2 counts the size of a header list.
    MAX_TIMEOUT_DIGITS = 8

cdef int64_t SECOND_NS = 1_000_000_000
cdef int64_t LONGEST_TIMEOUT_NS = <int64_t>1 << 62


class NotGrpc(CallFailed):
    """Answered with an HTTP error too, so that a client that knows no gRPC does not see success."""

    def __init__(self, http_status, message):
        super().__init__(StatusCode.INTERNAL, message)
        self.http_status = http_status


cdef inline Text text_in(nghttp2_rcbuf* held) noexcept:
    cdef nghttp2_vec vector = nghttp2_rcbuf_get_buf(held)
    return text_of_bytes(vector.base, vector.len)


cdef inline bint equals(Text text, const char* word) noexcept:
    return same_text(text, literal(word))


cdef bint is_grpc_type(Text content_type) noexcept:
    cdef Text stem = literal("application/grpc")
    if content_type.size > stem.size and content_type.data[stem.size] in b"+;":
        content_type.size = stem.size
    return same_text(content_type, stem)


cdef Encoding encoding_named(Text name) noexcept:
    if equals(name, "identity"):
        return IDENTITY
    if equals(name, "gzip"):
        return GZIP
    return DEFLATE if equals(name, "deflate") else UNSUPPORTED


cdef int64_t unit_ns(char unit) noexcept:
    if unit == c"n":
        return 1
    elif unit == c"u":
        return 1000
    elif unit == c"m":
        return 1_000_000
    elif unit == c"S":
        return SECOND_NS
    elif unit == c"M":
        return 60 * SECOND_NS
    elif unit == c"H":
        return 3600 * SECOND_NS
    return 0


@cython.cdivision(True)
cdef int64_t parse_timeout_ns(Text text) noexcept:
    if not 2 <= text.size <= MAX_TIMEOUT_DIGITS + 1:
        return BAD_TIMEOUT
    cdef int64_t count = 0, unit = unit_ns(text.data[text.size - 1])
    cdef size_t index
    for index in range(text.size - 1):
        if not c"0" <= text.data[index] <= c"9":
            return BAD_TIMEOUT
        count = count * 10 + (text.data[index] - c"0")
    if unit == 0:
        return BAD_TIMEOUT
    return min(count, LONGEST_TIMEOUT_NS // unit) * unit


@cython.final
@cython.no_gc
cdef class Request:
    def __cinit__(self):
        self.body = Buffer()
        self.reset()

    cdef void reset(self) noexcept:
        """Must run before the session is deleted, because the held headers are the session's."""
        if self.held_path != NULL:
            nghttp2_rcbuf_decref(self.held_path)
        if self.held_authorization != NULL:
            nghttp2_rcbuf_decref(self.held_authorization)
        self.held_path = self.held_authorization = NULL
        self.path = self.authorization = literal("")
        self.header_bytes = self.body.size = 0
        self.is_post = self.is_head = self.is_grpc = self.ended = False
        self.encoding = IDENTITY
        self.timeout_ns = NO_TIMEOUT

    cdef void add_header(self, nghttp2_rcbuf* held_name, nghttp2_rcbuf* held_value) noexcept:
        cdef Text name = text_in(held_name), value = text_in(held_value)
        self.header_bytes += name.size + value.size + HEADER_OVERHEAD_BYTES
        if equals(name, ":path") and self.held_path == NULL:
            nghttp2_rcbuf_incref(held_value)
            self.held_path = held_value
            self.path = value
        elif equals(name, "authorization"):
            if self.held_authorization == NULL:
                nghttp2_rcbuf_incref(held_value)
                self.held_authorization = held_value
                self.authorization = value
            else:
                self.authorization.size = 0
        elif equals(name, ":method"):
            self.is_post = equals(value, "POST")
            self.is_head = equals(value, "HEAD")
        elif equals(name, "content-type"):
            self.is_grpc = is_grpc_type(value)
        elif equals(name, "grpc-timeout"):
            self.timeout_ns = parse_timeout_ns(value)
        elif equals(name, "grpc-encoding"):
            self.encoding = encoding_named(value)

    cdef int check_headers(self, size_t limit) except -1:
        if self.header_bytes > limit:
            raise CallFailed(StatusCode.RESOURCE_EXHAUSTED, f"the headers are larger than {limit} bytes")
        if not self.is_post:
            raise NotGrpc(405, "this is a gRPC port: the method must be POST")
        if not self.is_grpc:
            raise NotGrpc(415, "this is a gRPC port: the content-type must be application/grpc")
        if self.timeout_ns == BAD_TIMEOUT:
            raise CallFailed(StatusCode.INTERNAL, "grpc-timeout must be 1 to 8 digits and a unit")
        if self.encoding == UNSUPPORTED:
            raise CallFailed(StatusCode.UNIMPLEMENTED, "grpc-encoding must be identity, gzip or deflate")
        return 0

    cdef int add_data(self, Text data, size_t limit) except -1:
        """Refuses a message that is too large as soon as its prefix says so."""
        append(self.body, data)
        if self.body.size >= PREFIX_BYTES and prefixed_length(self.body.data) > limit:
            raise too_large(limit)
        return 0

    cdef size_t first_size(self) noexcept:
        """The size that the body must reach to hold its first message."""
        return PREFIX_BYTES + (prefixed_length(self.body.data) if self.body.size >= PREFIX_BYTES else 0)

    cdef Text first_message(self, size_t limit) except *:
        """Valid until the body changes, or `inflated` is dropped."""
        if self.body.size < self.first_size():
            raise CallFailed(StatusCode.INTERNAL, "the request ended in the middle of a message")
        cdef Text message = text_at(self.body.data + PREFIX_BYTES, prefixed_length(self.body.data))
        if self.body.data[0] == 0:
            return message
        if self.body.data[0] != 1 or self.encoding == IDENTITY:
            raise CallFailed(StatusCode.INTERNAL, "the message's compressed flag does not agree with grpc-encoding")
        self.inflated = inflate(to_bytes(message), self.encoding == GZIP, limit)
        return text_of(self.inflated)

    cdef Text only_message(self, size_t limit) except *:
        if self.body.size == 0 or self.body.size > self.first_size():
            raise not_one_message()
        return self.first_message(limit)

    cdef bytes take_message(self, size_t limit):
        """The next message of a stream. None if it has not arrived, or the stream has ended."""
        cdef size_t size = self.first_size()
        if self.body.size == 0 or (self.body.size < size and not self.ended):
            return None
        cdef bytes message = to_bytes(self.first_message(limit))
        self.inflated = None
        self.body.size -= size
        memmove(self.body.data, self.body.data + size, self.body.size)
        return message
