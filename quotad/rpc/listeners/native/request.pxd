cimport cython
from libc.stdint cimport int64_t

from quotad.codec.memory cimport Buffer, Text
from quotad.rpc.http2.nghttp2 cimport nghttp2_rcbuf

cdef enum Encoding:
    IDENTITY
    GZIP
    DEFLATE
    UNSUPPORTED

cdef enum:
    NO_TIMEOUT = -1
    BAD_TIMEOUT = -2


@cython.final
@cython.no_gc
cdef class Request:
    cdef nghttp2_rcbuf* held_path
    cdef nghttp2_rcbuf* held_authorization
    cdef Text path
    cdef Text authorization  # Empty unless there was exactly one.
    cdef size_t header_bytes
    cdef bint is_post
    cdef bint is_head
    cdef bint is_grpc
    cdef bint ended
    cdef Encoding encoding
    cdef int64_t timeout_ns
    cdef Buffer body
    cdef bytes inflated

    cdef void reset(self) noexcept
    cdef void add_header(self, nghttp2_rcbuf* name, nghttp2_rcbuf* value) noexcept
    cdef int check_headers(self, size_t limit) except -1
    cdef int add_data(self, Text data, size_t limit) except -1
    cdef size_t first_size(self) noexcept
    cdef Text first_message(self, size_t limit) except *
    cdef Text only_message(self, size_t limit) except *
    cdef bytes take_message(self, size_t limit)
