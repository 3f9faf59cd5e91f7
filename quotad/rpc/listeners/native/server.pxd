cimport cython
from libc.stdint cimport int64_t

from quotad.codec.memory cimport Text
from quotad.rpc.handler cimport Handler
from quotad.rpc.listeners.dispatch cimport Dispatcher
from quotad.rpc.listeners.native.calls cimport Budget
from quotad.rpc.listeners.native.turns cimport Turns


@cython.final
cdef class Route:
    cdef bytes path
    cdef Handler handler  # None for a streaming method.
    cdef object serve
    cdef bint needs_token


@cython.final
cdef class Server:
    cdef list routes
    cdef Dispatcher dispatcher
    cdef Budget budget
    cdef Turns turns
    cdef object after_sync
    cdef size_t message_bytes
    cdef size_t header_bytes
    cdef size_t streams
    cdef int64_t handshake_ns
    cdef int64_t stall_ns
    cdef int64_t idle_ns

    cdef Route route(self, Text path)
