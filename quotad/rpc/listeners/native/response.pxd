cimport cython
from libc.stdint cimport int32_t

from quotad.codec.memory cimport Buffer, Text
from quotad.rpc.handler cimport Reply
from quotad.rpc.http2.nghttp2 cimport nghttp2_nv, nghttp2_session


@cython.final
@cython.no_gc
cdef class Response:
    cdef Buffer body  # Prefixed messages, or the text of an HTTP error.
    cdef size_t sent  # How much of the body the library has taken.
    cdef int code
    cdef int http_status
    cdef Buffer status_text  # The value of grpc-message, then that of grpc-status-details-bin.
    cdef size_t message_size
    cdef bint names_encodings
    cdef bint started
    cdef bint complete
    cdef object when_sent  # Called when the library has taken the body of a response that is not complete.

    cdef void reset(self) noexcept
    cdef int add_message(self, Text message) except -1
    cdef int set_status(self, int code, Text message, Text details) except -1
    cdef int set_reply(self, Reply reply) except -1
    cdef int submit(self, nghttp2_session* session, int32_t stream_id) except -1
    cdef size_t write_status(self, nghttp2_nv* headers) noexcept
