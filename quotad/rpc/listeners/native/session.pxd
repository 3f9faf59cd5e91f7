cimport cython
from libc.stdint cimport int32_t, int64_t

from quotad.codec.memory cimport Text
from quotad.rpc.http2.nghttp2 cimport nghttp2_session
from quotad.rpc.listeners.native.calls cimport Call
from quotad.rpc.listeners.native.router cimport Router


@cython.final
cdef class Http2Session:
    cdef nghttp2_session* handle
    cdef Router router
    cdef Call opening  # The call whose headers are arriving.
    cdef Call newest  # Most frames are for it, which saves looking it up.
    cdef int32_t highest_stream_id
    cdef bint greeted
    cdef bint warned
    cdef bint dismissed
    cdef int64_t last_call_ns

    cdef int receive(self, Text data) except -1
    cdef Call call_of(self, int32_t stream_id)
    cdef int warn(self) except -1
    cdef int ping(self) except -1
    cdef int dismiss(self) except -1
    cdef bint is_finished(self) noexcept
    cdef int close(self) except -1
