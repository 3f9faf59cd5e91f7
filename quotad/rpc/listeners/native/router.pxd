cimport cython
from libc.stdint cimport int64_t

from quotad.codec.memory cimport Text
from quotad.rpc.http2.nghttp2 cimport nghttp2_session
from quotad.rpc.listeners.native.calls cimport Call, Calls
from quotad.rpc.listeners.native.server cimport Server


@cython.final
cdef class Router:
    cdef Server server
    cdef Calls calls
    cdef nghttp2_session* session
    cdef object wake
    cdef bint answered_early  # Whether any call has had its status before its request ended.

    cdef int begin(self, Call call) except -1
    cdef int add_data(self, Call call, Text data) except -1
    cdef int end(self, Call call) except -1
    cdef int run(self, Call call) except -1
    cdef bint admit(self, Call call) except -1
    cdef int refuse_for_memory(self, Call call) except -1
    cdef int answer(self, Call call) except -1
    cdef int finish(self, Call call, object failure) except -1
    cdef int release_block(self) except -1
    cdef int expire(self, int64_t now_ns) except -1
    cdef int close(self, Call call) except -1
